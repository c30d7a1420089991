import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from spinemark.methods import METHODS

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_the_models_their_cards_and_the_templates(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())

    models = {f"spinemark/models/{name}" for method in METHODS.values() for name in method.shipped.values()}
    cards = {name.replace(".npz", ".md") for name in models}
    others = {
        path.relative_to(ROOT / "src").as_posix()
        for path in (ROOT / "src/spinemark").rglob("*")
        if path.is_file() and not path.parent.name.endswith(("__pycache__", ".checkpoint"))
    }
    assert any(".html" in name for name in others)
    assert models | cards | others <= packed
