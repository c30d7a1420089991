"""Write the JSON Schema of the result file into the manual: python scripts/write_schema.py"""

import json
from pathlib import Path

from spinemark.writing.document import schema

if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs/result.schema.json").write_text(json.dumps(schema(), indent=1) + "\n")
