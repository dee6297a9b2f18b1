import shutil

import pytest
import torch
import transformers

import tokstat
from tokstat.extend.plan import read_plan
from tokstat.model.checkpoints import open_checkpoint
from tokstat.model.distillation import Teacher, distillation_loss, teacher_spelling
from tokstat.model.settings import Settings
from tokstat.model.student import load_student, plan_of
from tokstat.model.training import Objective

CPU = torch.device("cpu")


def objective(folder, teachers, alpha, temperature, train="all"):
    student = open_checkpoint(folder)
    guides = [
        Teacher(guide.load(CPU), teacher_spelling(guide, student, plan_of(student)), guide.context)
        for guide in map(open_checkpoint, teachers)
    ]
    settings = Settings(train=train, learning_rate=1e-3, lora_rank=4)
    loaded = load_student(student, plan_of(student), settings, CPU, random_weights=False)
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
    logits = Teacher(model, {400: (7, 8, 9)}, 40).read(torch.tensor([[0] + [400] * 20]))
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
    assert sorted(teacher_spelling(open_checkpoint(base), student, plan_of(student))) == list(range(401, 411))
    with pytest.raises(tokstat.TokstatError, match="does not have the vocabulary"):
        teacher_spelling(open_checkpoint(exported("tied")), student, plan_of(student))
