"""The presets, and the command line over them."""

import pytest

from retail_uda import UserError
from retail_uda.cli.train import read_settings
from retail_uda.config.recipes import settings_for
from retail_uda.config.settings import Settings, flag


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("office31 A:W sdat+nvc", {"backbone": "base", "batch_size": 96, "steps": 1800, "nvc.weight": 0.9}),
        ("office31 D:W sdat", {"steps": 540, "optimizer.lr": 0.007, "nvc.weight": 0, "sam.rho": 0.02}),
        ("office31 A:W ssrt", {"steps": 10_000, "batch_size": 32, "refinement.strength": 0.2, "domain.weight": 2}),
        ("officehome Ar:Cl ssrt+nvc", {"model.bottleneck": 2048, "views.resample": "bilinear", "nvc.weight": 0.5}),
        ("visda S:R sdat+nvc", {"views.kind": "centre-crop", "nvc.temperature": 0.1, "steps": 5000}),
        ("retail71 S:T sdat+rs", {"backbone": "tiny", "views.levels": ["O", "M"], "steps": 13_875}),
    ],
)
def test_the_papers_settings(asked, expected):
    found = settings_for(**dict(zip(("benchmark", "task", "method"), asked.split(), strict=True))).flat()
    assert {name: found[name] for name in expected} == expected


def test_the_command_line_beats_the_recipe_even_with_the_default_value():
    found = read_settings(["--method", "sdat+nvc", "--batch-size=16", "--mcc.weight", "0", "--refinement.no-safe"])
    assert (found.batch_size, found.terms, found.refinement.safe, found.optimizer.lr) == (
        16,
        ["domain", "nvc"],
        False,
        0.015,
    )
    assert not read_settings(["--warm-start.no-enabled"]).warm_start.enabled


def test_every_setting_is_a_flag(capsys):
    with pytest.raises(SystemExit):
        read_settings(["--help-all"])
    shown = capsys.readouterr().out
    assert [name for name in Settings().flat() if flag(name) not in shown] == []


def test_our_recipe_has_a_teacher_and_a_cnn_unless_a_term_needs_tokens():
    recipes = [settings_for(), settings_for(**{"refinement.weight": 0.2}), settings_for(method="sdat")]
    assert [(own.backbone, own.teacher) for own in recipes] == [
        ("mobilenet", "siglip"),
        ("tiny", "siglip"),
        ("tiny", "none"),
    ]


def test_the_short_help_is_short_and_true(capsys):
    with pytest.raises(SystemExit):
        read_settings(["--help"])
    shown = capsys.readouterr().out
    assert shown.count("\n") < 25 and "(default: mobilenet)" in shown and "Example:" in shown


def test_a_file_lies_between_the_recipe_and_the_flags(tmp_path):
    (config := tmp_path / "run.toml").write_text(
        '\ufeffsource = "catalogue"\ntarget = ["a", "b"]\nbatch-size = 8\nseed = 1\nworkers = 3\n[nvc]\nweight = 0.5\n'
    )
    found = read_settings(["--config", str(config), "--seed", "2"])
    assert (found.source, found.target[1]) == (tmp_path.resolve() / "catalogue", tmp_path.resolve() / "b")
    assert (found.batch_size, found.seed, found.machine.workers, found.terms) == (8, 2, 3, ["self_training", "nvc"])
    for text, message in (("sed = 1", "no setting 'sed'"), ("seed = ", "not valid TOML"), ("seed = -1", "--seed")):
        config.write_text(text)
        with pytest.raises(UserError, match=message):
            read_settings(["--config", str(config)])


def test_a_flag_without_effect_says_so(caplog):
    read_settings(["--nvc.tile", "16", "--evaluations", "3", "--seed", "1"])
    assert sorted(caplog.messages) == [
        "--evaluations has no effect without --test.",
        "--nvc.tile has no effect without --nvc.weight.",
    ]


def test_several_targets_add_up(tmp_path):
    words = ["--target", str(tmp_path / "a"), str(tmp_path / "b"), "--target", str(tmp_path / "c")]
    assert [path.name for path in read_settings(words).target] == ["a", "b", "c"]
