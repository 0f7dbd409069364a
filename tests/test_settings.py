import pytest

from mosformer import InputError, load
from mosformer.config.files import read_yaml
from mosformer.config.settings import load_dataset, load_settings
from mosformer.methods.stages import last_stage
from mosformer.plan.plan import Plan
from tests.easy_dataset import write_easy_dataset
from tests.jobs import run_pending_jobs
from tests.support import CHECKOUT


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"preset": "papr"}, "did you mean 'paper'"),
        ({"trainig": {}}, "unknown key 'trainig'; did you mean 'training'"),
        ({"training": {"epoch": 3}}, "training: unknown key 'epoch'"),
        ({"use_datasets": "cholec"}, "use_datasets: unknown dataset 'cholec'"),
        ({"datasets": {"cholec80": {"folds": [0, 1]}}}, "these splits have only 1"),
        ({"datasets": {"cholec80": {"phases": [str(number) for number in range(257)]}}}, "at most 256"),
        ({"training": {"epochs": 0}}, r"training\.epochs: should be greater than or equal to 1, not 0"),
        ({"training": {"epochs": True}}, r"training\.epochs: should be a number"),
        ({"training": {"learning_rate": float("nan")}}, r"training\.learning_rate"),
        ({"training": 5}, "training: should be a group"),
        ({"training": {"sample_every": 3}}, "must be multiples of training.sample_every"),
        ({"training": {"augmentation": {"rand_augment": "rand-q7"}}}, "'rand-q7' is not a policy"),
        ({"model": {"backbone": {"heads": 5}}}, r"heads \(5\) must divide"),
        ({"model": {"window": {"frames": 6}}}, "multiple of 4"),
        (
            {"variants": {"mine": {"model": {"history": {"stp": 2}}}}},
            r"variants\.mine: model\.history: unknown key 'stp'",
        ),
        ({"variants": {"mine": {"weights_of": "N"}}}, "'N' is not a trained variant"),
        ({"variants": {"mine": {"weights_of": "S", "true_history": True}}}, "this model has no history"),
        ({"variants": {"mine": {"datasets": ["cholec"]}}}, "did you mean 'cholec80'"),
        (
            {"datasets": {"cholec80": {"splits": {"test": "video14..video20"}}}},
            "video14 cannot be in both train and test",
        ),
        ({"datasets": {"cholec80": {"splits": {"test": "video20..video15"}}}}, "is not a range"),
        ({"datasets": {"cholec80": {"splits": {"test": ["../video"]}}}}, r"datasets\.cholec80\.splits\.test"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        Plan(load_settings(overrides))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: [", "not valid YAML"),
        ("seeds: 1\nseeds: 2", "line 2: seeds is given twice"),
        ("seeds: 2024-13-45", "not valid YAML"),
        ("- a", "should hold `key: value`"),
    ],
)
def test_a_bad_configuration_file_is_named(tmp_path, text, message):
    (path := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"mine.yaml: .*{message}"):
        read_yaml(path)


def test_the_paper_preset_has_the_papers_recipe():
    settings = load_settings({"preset": "paper"})
    model, training = last_stage(settings, "M").model, last_stage(settings, "M").training
    assert (model.window.frames, model.window.stride, model.window.size) == (16, 4, 224)
    assert (model.backbone.form, model.history.step) == ("hta", 30)
    assert model.impressions.offsets == list(range(64, 513, 64))
    assert (training.epochs, training.batch_size, training.learning_rate, training.layer_decay) == (30, 24, 5e-4, 0.75)
    assert last_stage(settings, "baseline").training.epochs == 50


def test_the_official_splits():
    cholec80, autolaparo = load_dataset("cholec80").splits, load_dataset("autolaparo").splits
    assert cholec80.train == [f"video{number:02}" for number in range(1, 41)]
    assert cholec80.test == [f"video{number}" for number in range(41, 81)]
    assert (len(autolaparo.train), autolaparo.val, len(autolaparo.test)) == (10, ["11", "12", "13", "14"], 7)


def test_a_variant_is_a_name_and_its_overrides():
    plan = Plan(
        load_settings({"use_variants": ["M", "step 60"], "variants": {"step 60": {"model": {"history": {"step": 60}}}}})
    )
    steps = {model.name: model.training.model.settings.history.step for model in plan.runs.values()}
    assert (steps["step 60"], steps["M"]) == (60, 4)


def test_m_star_is_not_trained_again():
    (panel,) = Plan(load_settings({"preset": "sample"})).comparison().panels
    online, told = panel.row("M"), panel.row("M*")
    assert told.runs == online.runs
    assert told.predictions(told.runs[0]) != online.predictions(online.runs[0])


def test_a_k_fold_tests_every_video_once():
    drawn = {"videos": "video01..video11", "k_fold": 3, "val": 0.2}
    dataset = load_dataset("cholec80", {"cholec80": {"random_splits": drawn}})
    folds = [dataset.of_fold(fold).splits for fold in dataset.chosen_folds]
    assert sorted(video for splits in folds for video in splits.test) == dataset.videos
    assert [(len(splits.train), len(splits.val)) for splits in folds] == [(5, 2), (5, 2), (6, 2)]


@pytest.mark.parametrize(
    "overrides",
    [
        {"seeds": 1},
        {"frame_size": 80},
        {"training": {"epochs": 2}},
        {"model": {"dropout": 0.2}},
        {"datasets": {"cholec80": {"cut_margin": False}}},
        {"datasets": {"cholec80": {"splits": {"train": "video01"}}}},
    ],
)
def test_a_setting_that_matters_starts_new_runs(overrides):
    before, after = (Plan(load_settings({"preset": "sample", **changes})) for changes in ({}, overrides))
    assert before.runs.keys().isdisjoint(after.runs)


def test_other_settings_keep_the_runs():
    changes = {
        "compute": {"threads": 3},
        "figure2": {"seed": 4},
        "datasets": {"cholec80": {"source": "elsewhere", "title": "Mine", "protocol": "per-video"}},
    }
    before, after = (Plan(load_settings({"preset": "sample", **overrides})) for overrides in ({}, changes))
    assert before.runs.keys() == after.runs.keys()


@pytest.mark.parametrize(
    "others", [{}, {"use_datasets": "autolaparo", "variants": {"x": {"weights_of": "M", "trained_on": "cholec80"}}}]
)
def test_the_demo_refuses_a_source_that_it_would_not_read(others):
    datasets = {"cholec80": {"source": "/data/cholec80"}}
    with pytest.raises(InputError, match=r"datasets\.cholec80\.source: would not be read.*`preset: laptop`"):
        load_settings({"datasets": datasets, **others})
    assert load_settings({"datasets": datasets, "use_datasets": "autolaparo"}).run_datasets == ["autolaparo"]


def test_the_users_kind_of_splits_replaces_the_presets():
    splits = {"train": ["video01"], "val": [], "test": ["video02"]}
    dataset = load_settings({"preset": "sample-laptop", "datasets": {"cholec80": {"splits": splits}}}).datasets[
        "cholec80"
    ]
    assert [dataset.of_fold(fold).splits.model_dump() for fold in dataset.chosen_folds] == [splits]
    files = {"videos": ["a", "b"], "train": "train.pickle", "val": "val.pickle", "test": "test.pickle"}
    assert load_dataset("cholec80", {"cholec80": {"split_files": files}}).videos == ["a", "b"]


def test_a_model_of_features_opens_whatever_its_unused_patch_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_easy_dataset(tmp_path, of_features=True, use_variants="baseline", training={"epochs": 1})
    model = {"encoder": "vit_small_patch14_dinov2", "window": {"size": 168}, "backbone": {"patch_size": 16}}
    (run,) = run_pending_jobs(model=model).runs.values()
    assert load(run.folder.model).settings.encoder is None


def test_init_writes_the_checkouts_files_as_they_are(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    assert cli("init")[0] == 0
    assert (tmp_path / "config.yaml").read_text() == (CHECKOUT / "config.yaml").read_text()
