"""The baseline for speed.py: only count tokens, with the fastest call of each tokenizer's own library.

python benchmarks/count_only.py FORMAT=TOKENIZER_FILE[=PATTERN]... -- TEXT_FILE...

With --icu first, it also finds the words with ICU, which any count of words in Thai or Chinese needs.
"""

import sys
from collections import deque
from pathlib import Path


def count(kind, path, pattern, lines):
    if kind == "sentencepiece":  # a batch, on every core, without Python integers
        import sentencepiece

        processor = sentencepiece.SentencePieceProcessor(model_file=path)
        return sum(map(len, processor.encode(lines, return_type="numpy")))
    if kind == "ranks":  # a plain loop beats tiktoken's batch call
        import base64

        import tiktoken

        ranks = {
            base64.b64decode(token): int(rank) for token, rank in map(bytes.split, Path(path).read_bytes().splitlines())
        }
        encoding = tiktoken.Encoding("own", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
        return sum(len(encoding.encode_to_numpy(line, disallowed_special=())) for line in lines)
    import tokenizers  # batches, on every core, without offsets

    tokenizer = tokenizers.Tokenizer.from_file(path)
    batches = (lines[start : start + 4096] for start in range(0, len(lines), 4096))
    return sum(
        len(found) for batch in batches for found in tokenizer.encode_batch_fast(batch, add_special_tokens=False)
    )


if __name__ == "__main__":
    split = sys.argv.index("--")
    texts = (Path(file).read_text(encoding="utf-8") for file in sys.argv[split + 1 :])
    segments = [segment for text in texts for line in text.split("\n") if (segment := line.rstrip())]
    if "--icu" in (specs := sys.argv[1:split]):
        from icu4py.breakers import WordBreaker

        specs.remove("--icu")
        deque(WordBreaker("\n".join(segments), "").segments(), maxlen=0)
    for spec in specs:
        print(count(*[*spec.split("=", 2), ""][:3], segments))
