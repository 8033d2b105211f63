"""Hands the description and requirements in settings.ini to setuptools; pyproject.toml holds the rest."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import setup

parser = ConfigParser()
parser.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    description=settings["description"],
    keywords=settings["keywords"].split(),
    install_requires=settings["requirements"].split(),
    extras_require={
        name.removesuffix("_requirements"): value.split()
        for name, value in settings.items()
        if name.endswith("_requirements")
    },
)
