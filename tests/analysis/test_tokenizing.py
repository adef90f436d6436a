from tokenizers import Tokenizer

from toolkit import TextDeltaTokenizer
from toolkit.analysis.tokenizing import SegmentTokenizer, compare_tokenizers
from toolkit.models.hub import fetch


def test_too_little_hold_back_shows_as_mismatch_and_too_much_as_waiting():
    tokenizer = Tokenizer.from_file(str(fetch("HuggingFaceTB/SmolLM2-135M-Instruct") / "tokenizer.json"))
    ways = {count: TextDeltaTokenizer(tokenizer, hold_back=count) for count in (0, 6)}
    ways |= {"exact": TextDeltaTokenizer(tokenizer), "segments": SegmentTokenizer(tokenizer)}
    texts = ["Unfortunately, it is raining. Take a coat, or stay at home.", "a"]
    table = compare_tokenizers(ways, tokenizer, texts, delta_characters=2)
    assert dict(table.mismatch) == {0: 0.5, 6: 0, "exact": 0, "segments": 0.5}
    assert table.hold_back[0] == 0 < table.hold_back["exact"] < 2 < table.hold_back[6] <= 6
