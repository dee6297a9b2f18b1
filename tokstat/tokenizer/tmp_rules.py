from tokstat.tokenizer.cuts import *
from tokstat.tokenizer.json_cuts import pipeline_rule
from tokstat.tokenizer.patterns import NoCutsError
def _rule(t):
    if t.format == "tokenizer.json":
        rule, splits = pipeline_rule(t.document)
        if splits: return rule
        if t.algorithm != "bpe" or t.looks_up_words or t.marks_word_edges or t._symbols or b" " not in t.vocabulary.pieces: raise NoCutsError("model")
        return rule.with_merges(t.vocabulary.pieces)
    if t.format in ("ranks","tekken"):
        rule, splits = CutRule([t.normalize] if t.applies_nfc else []).with_pattern(t.pattern)
        if not splits: raise NoCutsError("pattern")
        return rule
    if t.format == "sentencepiece":
        if t.algorithm != "bpe": raise NoCutsError("uni")
        return CutRule([] if t.verbatim else [t.normalize]).with_merges(t.vocabulary.pieces)
    raise NoCutsError("format")
def cut_rule(t):
    try: return _rule(t)
    except NoCutsError: return None
