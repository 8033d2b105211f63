import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real labelled images. Tests that need it skip without it, except in CI."""
    folder = os.environ.get("WBC_NB_DATA")
    if not folder or not Path(folder).is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("WBC_NB_DATA does not name a folder of real images")
    return Path(folder)
