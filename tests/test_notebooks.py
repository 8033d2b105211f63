"""What may be saved in a notebook."""

import json
import re
from pathlib import Path

import pytest

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("nbs/**/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_saved_outputs_are_fit_to_publish(path):
    text = path.read_text(encoding="utf-8")
    assert len(text) < 1_000_000
    assert "vnd.jupyter.widget" not in text
    for cell in json.loads(text)["cells"]:
        outputs = json.dumps(cell.get("outputs", []))
        assert not re.search(r'"output_type": "error"|[ "\'](/tmp|/home|/Users)/', outputs)
        if "#| exec_doc" in "".join(cell["source"]):  # it may show real images
            assert outputs == "[]"
