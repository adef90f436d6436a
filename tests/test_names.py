import re
from collections import Counter
from pathlib import Path

import toolkit


def test_no_two_classes_share_a_name():
    source = "".join(path.read_text("utf-8") for path in Path(toolkit.__file__).parent.rglob("*.py"))
    counts = Counter(re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert len(counts) > 100 and [name for name, count in counts.items() if count > 1] == []
