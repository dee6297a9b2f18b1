import json
import math
import shutil
from functools import partial

import pytest
import tokenizers
import torch
import transformers

import tokstat
from tokstat.corpus import open_corpus
from tokstat.extend.plan import read_plan
from tokstat.model.alignment import respell
from tokstat.model.checkpoints import open_checkpoint
from tokstat.model.distillation import Teacher, distillation_loss, teacher_alignment, teacher_spelling
from tokstat.model.inference import Model
from tokstat.model.objective import Objective
from tokstat.model.settings import Settings
from tokstat.model.student import change_of, load_student

CPU = torch.device("cpu")


def teacher_of(student_folder, folder, language="hin"):
    student, guide = open_checkpoint(student_folder), open_checkpoint(folder)
    plan = change_of(student)
    spelling = teacher_spelling(guide, student, plan)
    align = teacher_alignment(guide, student, plan, spelling, open_corpus("sample", [language]))
    return Teacher(Model(guide, guide.load(CPU)), spelling, align)


def objective(folder, teachers, alpha, temperature, train="all"):
    student = open_checkpoint(folder)
    guides = [teacher_of(folder, guide) for guide in teachers]
    settings = Settings(train=train, learning_rate=1e-3, lora_rank=4)
    loaded = load_student(student, change_of(student), settings, CPU, random_weights=False)
    tokens = len(student.tokenizer.vocabulary.pieces)
    return Objective(loaded, distillation_loss(guides, loaded.network, tokens, temperature), alpha)


def divergence(teacher, student):
    return (teacher * (teacher / student).log()).sum(-1).mean()


def test_the_loss_is_the_stated_formula_against_the_mean_of_the_teachers(tiny, direct, sample):
    teachers = [tiny("tied"), tiny("gemma")]
    student, encode = direct(tiny("untied"))
    ids = torch.tensor([[0, *encode(line)[:12]] for line in sample("eng_Latn")[:2]])
    output = student(ids, labels=ids)
    soft = sum((direct(folder)[0](ids).logits[:, :-1] / 3).softmax(-1) for folder in teachers) / 2
    expected = 0.25 * output.loss + 0.75 * 9 * divergence(soft, (output.logits[:, :-1] / 3).softmax(-1))
    assert objective(tiny("untied"), teachers, 0.25, 3)(ids)["loss"].item() == pytest.approx(expected.item(), rel=1e-4)


def test_a_teacher_with_the_bases_tokens_teaches_at_the_new_boundaries_through_first_pieces(
    tiny, exported, direct, sample
):
    (student, encode), (base, encode_base) = direct(exported("tied")), direct(tiny("tied", seed=1))
    pieces = {token.id: token.pieces for token in read_plan(exported("tied") / "extension").tokens}
    ids = [0, *encode(sample("ukr_Cyrl")[0])]
    spelled = [pieces.get(id, [id]) for id in ids]
    assert [id for part in spelled[1:] for id in part] == encode_base(sample("ukr_Cyrl")[0]) != ids[1:]

    prefixes = [[id for part in spelled[:end] for id in part] for end in range(1, len(ids))]
    soft = torch.stack([(base(torch.tensor([prefix])).logits[0, -1] / 2).softmax(-1) for prefix in prefixes])
    whole = student(torch.tensor([ids[:-1]])).logits[0].softmax(-1)
    summed = whole[:, :400].clone()
    for id, (first, *_) in pieces.items():
        summed[:, first] += whole[:, id]
    expected = 4 * divergence(soft, summed.sqrt() / summed.sqrt().sum(-1, keepdim=True))
    loss = objective(exported("tied"), [tiny("tied", seed=1)], 0, 2)(torch.tensor([ids]))["loss"]
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize(("name", "train"), [("tied", "rows"), ("untied", "lora"), ("gemma", "all")])
def test_the_students_own_base_teaches_its_hidden_states(name, train, tiny, exported, direct, sample):
    (student, encode), (base, _) = direct(exported(name)), direct(tiny(name))
    pieces = {token.id: token.pieces for token in read_plan(exported(name) / "extension").tokens}
    ids = [0, *encode(sample("ukr_Cyrl")[0])[:20]]
    prefixes = [[piece for id in ids[:end] for piece in pieces.get(id, [id])] for end in range(1, len(ids))]
    target = torch.stack([base.model(torch.tensor([prefix])).last_hidden_state[0, -1] for prefix in prefixes])
    error = student.model(torch.tensor([ids[:-1]])).last_hidden_state[0] - target
    expected = 2.5 * error.square().sum() / (target - target.mean(0)).square().sum()
    loss = objective(exported(name), [tiny(name)], 0, 2, train)(torch.tensor([ids]))["loss"]
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)


def test_a_teacher_reads_on_past_its_context(tiny, direct):
    model, _ = direct(tiny("gpt2"))
    spelling = {400: (7, 8, 9)}
    teacher = Teacher(Model(open_checkpoint(tiny("gpt2")), model), spelling, partial(respell, spelling=spelling))
    logits = teacher.model.head.logits(teacher.states(torch.tensor([[0] + [400] * 21]), same_next=True)[0])
    assert len(logits) == 21
    assert torch.allclose(logits[-1], model(torch.tensor([[0] + [7, 8, 9] * 7])).logits[0, -1], atol=1e-5)


def test_a_base_with_added_tokens_of_its_own_teaches_and_another_extension_does_not(tiny, exported, sample, tmp_path):
    base = shutil.copytree(tiny("tied"), tmp_path / "base")
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tokenizer.add_tokens(["ownword"])
    tokenizer.save_pretrained(base)
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(base)
    corpus = {"ukr": sample("ukr_Cyrl")}
    tokstat.extend_tokenizer(tiny("tied"), corpus, output=tmp_path / "plan", tokens=10, first_id=len(tokenizer))
    tokstat.export_checkpoint(tmp_path / "plan", base, tmp_path / "student")
    student = open_checkpoint(tmp_path / "student")
    assert sorted(teacher_spelling(open_checkpoint(base), student, change_of(student))) == list(range(401, 411))
    with pytest.raises(tokstat.TokstatError, match="does not have the vocabulary"):
        teacher_spelling(open_checkpoint(exported("tied")), student, change_of(student))


@pytest.fixture(scope="module")
def base(tiny):
    return tiny("untied", hindi=True)


@pytest.fixture(scope="module")
def widened(base, sample, tmp_path_factory):
    """The base, exported with 30 Hindi tokens of whole words. The extension is beside it."""
    folder = tmp_path_factory.mktemp("whole-words")
    corpus = {"hin": sample("hin_Deva")}
    tokstat.extend_tokenizer(base, corpus, output=folder / "extension", tokens=30, whole_words=True)
    tokstat.export_checkpoint(folder / "extension", base, folder / "model")
    return folder / "model"


def window(folder, text):
    """The text's ids after the start token, and the byte at which each ends. A name has a character for each byte."""
    encoding = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text, add_special_tokens=False)
    return [0, *encoding.ids], [len("".join(encoding.tokens[:count])) for count in range(len(encoding.ids) + 1)]


def agreeing(student, teacher, lines):
    """For the first line with an end that is not shared: both windows, and the pairs of places that end together."""
    for line in lines:
        (ids, ends), (theirs, their_ends) = window(student, line), window(teacher, line)
        if set(ends) - set(their_ends):
            return ids, theirs, [(at, their_ends.index(end)) for at, end in enumerate(ends[:-1]) if end in their_ends]
    raise AssertionError("every end is shared")


def test_hidden_states_are_those_of_the_base_on_its_own_tokens(base, widened, direct, sample):
    ids, theirs, pairs = agreeing(widened, base, sample("hin_Deva"))
    ours, places = map(list, zip(*pairs, strict=True))
    target = direct(base)[0].model(torch.tensor([theirs])).last_hidden_state[0, places]
    found, used = teacher_of(widened, base).states(torch.tensor([ids]))
    assert used.nonzero().flatten().tolist() == ours and torch.allclose(found, target, atol=1e-5)

    error = direct(widened)[0].model(torch.tensor([ids])).last_hidden_state[0, ours] - target
    expected = 2.5 * error.square().sum() / (target - target.mean(0)).square().sum() * len(ours) / (len(ids) - 1)
    loss = objective(widened, [base], 0, 2)(torch.tensor([ids]))["loss"]
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize("with_itself", [False, True])
def test_soft_labels_count_only_where_the_next_tokens_begin_alike(with_itself, tiny, widened, direct, sample):
    sibling = tiny("untied", seed=1, hindi=True)
    first = {token.id: token.pieces[0] for token in read_plan(widened / "extension").tokens}
    ids, theirs, pairs = agreeing(widened, sibling, sample("hin_Deva"))
    alike = {ours: at for ours, at in pairs if first.get(ids[ours + 1], ids[ours + 1]) == theirs[at + 1]}
    assert 0 < len(alike) < len(pairs)

    whole = direct(widened)[0](torch.tensor([ids[:-1]])).logits[0, :, :430].softmax(-1)  # without the padding rows
    summed = whole[:, :400].clone()
    for id, piece in first.items():
        summed[:, piece] += whole[:, id]
    soft, expected = direct(sibling)[0](torch.tensor([theirs])).logits[0].softmax(-1), 0
    for ours, at in alike.items():  # elsewhere the student is its only teacher, or has none
        labels = (soft[at] + summed[ours]) / 2 if with_itself else soft[at]
        expected += (labels * (labels / summed[ours]).log()).sum().item() / (len(ids) - 1)
    loss = objective(widened, [sibling, widened] if with_itself else [sibling], 0, 1)(torch.tensor([ids]))["loss"]
    assert loss.item() == pytest.approx(expected, rel=1e-3)


def test_a_teacher_with_the_same_vocabulary_and_another_pattern_reads_its_own_tokens(
    base, widened, direct, sample, tmp_path
):
    wider = shutil.copytree(base, tmp_path / "wider")
    document, exported = (json.loads((folder / "tokenizer.json").read_bytes()) for folder in (base, widened))
    (wider / "tokenizer.json").write_text(json.dumps(document | {"pre_tokenizer": exported["pre_tokenizer"]}))
    ids, theirs, pairs = agreeing(wider, base, sample("hin_Deva"))
    alike = {ours: at for ours, at in pairs if ids[ours + 1] == theirs[at + 1]}
    teacher = teacher_of(wider, base)
    states, used = teacher.states(torch.tensor([ids]), same_next=True)
    found = teacher.model.head.logits(states)
    assert used.nonzero().flatten().tolist() == list(alike)
    assert torch.allclose(found, direct(base)[0](torch.tensor([theirs])).logits[0, list(alike.values())], atol=1e-5)


@pytest.mark.parametrize("seed", [0, 1], ids=["hidden states", "soft labels"])
def test_a_batch_in_which_no_text_agrees_has_only_its_cross_entropy(seed, tiny, widened, direct):
    library = tokenizers.Tokenizer.from_file(str(widened / "tokenizer.json"))
    ids = torch.tensor([[0, *map(library.token_to_id, "¤¾")]] * 2)  # the last two bytes of a vowel sign
    taught = objective(widened, [tiny("untied", seed=seed, hindi=True)], 0.5, 2)
    loss = taught(ids)["loss"]
    loss.backward()
    assert loss.item() == pytest.approx(direct(widened)[0](ids, labels=ids).loss.item() / 2, rel=1e-5)
    assert all(weight.grad.isfinite().all() for weight in taught.trainable)


@pytest.mark.parametrize("train", ["rows", "lora", "all"])
def test_the_tuned_folder_keeps_whole_words_and_is_scored(train, base, widened, direct, sample, tmp_path, caplog):
    (config := tmp_path / "small.json").write_text('{"num_hidden_layers": 1}')
    options = {"train": train, "from_config": config if train == "all" else None, "steps": 4, "length": 24}
    lines, out = sample("hin_Deva"), tmp_path / "out"
    tokstat.tune(widened, {"hin": lines}, out, teachers=base, **options)
    assert "cuts text differently" in caplog.text
    model, encode = direct(out)
    assert list(map(encode, lines)) == [window(widened.parent / "extension", line)[0][1:] for line in lines]

    ids = torch.tensor([[0, *encode(lines[0])]])
    bits = model(ids, labels=ids).loss.item() * (ids.shape[1] - 1) / math.log(2)
    (row,) = tokstat.evaluate(out, {"hin": lines[:1]}).rows
    assert row["bits_per_byte"] == pytest.approx(bits / len(lines[0].encode()), rel=1e-4)


@pytest.fixture(scope="module")
def adopted(tiny, sample, tmp_path_factory):
    """A tiny model with a tokenizer of its own, in which most ids differ from the base's."""
    folder = tmp_path_factory.mktemp("adopted")
    text = {"ukr": sample("ukr_Cyrl"), "eng": sample("eng_Latn")}
    tokstat.train_tokenizer(text, folder / "tokenizer", vocab_size=450)
    tokstat.export_checkpoint(folder / "tokenizer", tiny("untied"), folder / "model")
    return folder / "model"


def test_the_base_teaches_a_new_tokenizer_where_their_tokens_end_together(adopted, tiny, direct, sample):
    ids, theirs, pairs = agreeing(adopted, tiny("untied"), sample("eng_Latn"))
    ours, places = map(list, zip(*pairs, strict=True))
    target = direct(tiny("untied"))[0].model(torch.tensor([theirs])).last_hidden_state[0, places]
    error = direct(adopted)[0].model(torch.tensor([ids])).last_hidden_state[0, ours] - target
    expected = 2.5 * error.square().sum() / (target - target.mean(0)).square().sum() * len(ours) / (len(ids) - 1)
    loss = objective(adopted, [tiny("untied")], 0, 2, "rows")(torch.tensor([ids]))["loss"]
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)


def test_a_siblings_soft_labels_cover_the_tokens_that_begin_one_of_the_students(adopted, tiny, direct, sample):
    sibling = tiny("untied", seed=1)
    new, old = (tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")) for folder in (adopted, sibling))
    first = {
        id: old.token_to_id(name) if name in old.get_vocab() else old.model.tokenize(name)[0].id
        for name, id in new.get_vocab().items()
    }
    ids, theirs, pairs = agreeing(adopted, sibling, sample("eng_Latn"))
    whole = direct(adopted)[0](torch.tensor([ids[:-1]])).logits[0, :, : len(first)].softmax(-1)
    summed = torch.zeros(len(whole), 400).index_add(1, torch.tensor([first[id] for id in range(len(first))]), whole)
    shared, expected = sorted(set(first.values())), 0
    soft = direct(sibling)[0](torch.tensor([theirs])).logits[0][:, shared].softmax(-1)
    for ours, at in pairs:
        if first[ids[ours + 1]] == theirs[at + 1]:
            expected += divergence(soft[at], summed[ours, shared]).item() / (len(ids) - 1)
    assert len(shared) < 400
    assert objective(adopted, [sibling], 0, 1)(torch.tensor([ids]))["loss"].item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("seed", [0, 1], ids=["hidden states", "soft labels"])
@pytest.mark.parametrize("kind", ["new tokenizer", "replace"])
def test_only_the_new_rows_train_under_a_teacher_with_other_ids(kind, seed, adopted, exported, tiny, direct, tmp_path):
    folder = adopted if kind == "new tokenizer" else exported("untied", replace=True)
    options = {"languages": "ukr,ell", "steps": 3, "length": 32, "held_out_segments": 2}
    result = tokstat.tune(folder, "sample", tmp_path / "out", teachers=tiny("untied", seed=seed), **options)
    changed = (direct(folder)[0].lm_head.weight != direct(tmp_path / "out")[0].lm_head.weight).any(dim=1)
    ours, theirs = (transformers.AutoTokenizer.from_pretrained(one).get_vocab() for one in (folder, tiny("untied")))
    assert changed.nonzero().flatten().tolist() == sorted(id for name, id in ours.items() if name not in theirs)
    assert ("replay" in result.signature) == (kind == "replace")
