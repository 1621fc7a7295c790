import copy
import pickle
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import matplotlib
import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from darts_tdg import DDAClassifier, LinearDDAClassifier
from darts_tdg.data.drifting_tables import rotated_gaussian, rotated_moons
from darts_tdg.prompting.training import seeded
from darts_tdg.tabular.data import RowDataset
from darts_tdg.tabular.dda.deep import EpisodeSampler
from darts_tdg.tabular.dda.linear import Moments, fit_transformation
from darts_tdg.tabular.dda.networks import TEMPERATURE, DomainTransformer, InnerLoop, logits
from darts_tdg.tabular.estimator import TrainingSet
from darts_tdg.tabular.features import ImageScaler, as_table
from darts_tdg.tabular.model import TableModel
from tests.tabular.estimators import quick, steady

matplotlib.use("Agg")
X, Y, DOMAINS = rotated_gaussian(21, degrees=24)
SOURCE = DOMAINS < 12


def angle(features, labels):
    (across, up), *_ = LogisticRegression(C=100).fit(features, labels).coef_
    return np.degrees(np.arctan2(up, across)) % 360


@pytest.fixture(scope="module", params=["deep", "linear"])
def model(request):
    deep = DDAClassifier(nn.Identity(), max_steps=80, learning_rate=0.05, fallback=False, random_state=0)
    return (deep if request.param == "deep" else LinearDDAClassifier(fallback=False)).fit(
        X[SOURCE], Y[SOURCE], DOMAINS[SOURCE]
    )


def test_earlier_and_later_domains_are_served(model):
    right = model.predict(X, domains=DOMAINS) == Y
    assert min(right[domain == DOMAINS].mean() for domain in range(15)) > 0.9
    assert model.score(X[DOMAINS == 12], Y[DOMAINS == 12], domains=11) < 0.9
    np.testing.assert_array_equal(model.predict_proba(X, domains=30), model.predict_proba(X, domains=14))


@pytest.mark.parametrize("ahead", [0, 1, 3])
def test_the_simulated_domain_has_the_boundary_of_the_real_one(model, ahead):
    assert angle(*model.simulate(ahead)) == pytest.approx(24 * (11 + ahead), abs=8)


def rows_of(model, keep, y=Y, domains=DOMAINS, X=X):
    features = model._state.features
    return RowDataset(features, features.encode(as_table(X[keep])), y[keep].astype(np.int64), domains[keep]).samples()


def updated(model, *batches):
    """A copy of the estimator whose DDA model has learned these batches."""
    result = copy.copy(model)
    dda = reduce(lambda dda, own: dda.updated(own, None), batches, model._dda)
    result._state = replace(model._state, model=TableModel(None, dda))
    return result


def chances(model, domain):
    return model.predict_proba(X, domains=domain)[:, 1]


def accuracy(model, domain, y=Y):
    return model.score(X[domain == DOMAINS], y[domain == DOMAINS], domains=domain)


@pytest.mark.parametrize("domains", [range(12, 19), [14], [18]], ids=["each", "gap", "long gap"])
def test_updates_follow_the_drift_beyond_the_horizon(model, domains):
    before = chances(model, 14)
    later = updated(model, *(rows_of(model, domain == DOMAINS) for domain in domains))
    last = domains[-1]
    assert min(accuracy(later, domain) for domain in (5, 12, last, last + 1, last + 2)) > 0.9
    assert accuracy(model, last + 2) < 0.8
    assert angle(*later.simulate(1)) == pytest.approx(24 * (last + 1) % 360, abs=8)
    np.testing.assert_array_equal(chances(model, 14), before)


def test_the_head_adapts_to_features_that_the_inner_steps_never_met():
    X, y, domains = rotated_moons()
    model = DDAClassifier(max_steps=120, horizon=1, random_state=0).fit(X[:1000], y[:1000], domains[:1000])
    later = updated(model, *(rows_of(model, domains == domain, y, domains, X) for domain in range(5, 9)))
    assert later.score(X[domains == 9], y[domains == 9], domains=9) > 0.85


def test_a_domain_in_pieces_gives_the_model_of_the_whole(model):
    own = rows_of(model, DOMAINS == 12)
    pieces = [own.where(part) for part in np.split(np.arange(len(own)), [1, 4, 90])]
    np.testing.assert_allclose(chances(updated(model, *pieces), 13), chances(updated(model, own), 13), atol=1e-4)


def test_a_few_wrong_rows_barely_move_the_forecast(model):
    begun = updated(model, rows_of(model, DOMAINS == 12, 1 - Y).where(np.arange(3)))
    for domain in (12, 13, 14):
        assert ((chances(begun, domain) > 0.5) == (chances(model, domain) > 0.5)).mean() > 0.98
        assert np.abs(chances(begun, domain) - chances(model, domain)).mean() < 0.05


def test_an_update_that_lacks_a_class_does_not_end_it(model):
    assert accuracy(updated(model, rows_of(model, (DOMAINS == 12) & (Y == 1))), 13) > 0.9


def test_late_rows_and_pooled_models_learn_nothing(model):
    assert model._dda.updated(rows_of(model, DOMAINS == 10), None) is model._dda
    pooled = type(model._dda).for_all_domains(model._dda.extractor, model._dda.heads[0])
    assert pooled.updated(rows_of(model, DOMAINS == 12), None) is pooled


def test_a_saved_model_goes_on_as_it_would_have(model):
    begun = updated(model, rows_of(model, (DOMAINS == 12) & (Y == 1)))
    rest = [rows_of(model, (DOMAINS == 12) & (Y == 0)), rows_of(model, DOMAINS == 13)]
    loaded = pickle.loads(pickle.dumps(begun))
    np.testing.assert_array_equal(chances(updated(loaded, *rest), 14), chances(updated(begun, *rest), 14))


def test_what_updates_keep_is_bounded(model):
    turns = [rows_of(model, domain % 15 == DOMAINS, domains=np.full(len(Y), domain)) for domain in range(12, 90)]
    full = updated(model, *turns[:-10])
    sizes = [len(pickle.dumps(one._dda.simulator.pack())) for one in (full, updated(full, *turns[-10:]))]
    assert sizes[1] < 1.01 * sizes[0]


@pytest.mark.parametrize("name", ["dda", "linear"])
def test_two_domains_are_enough(name):
    model = quick(
        name, **{"max_steps": 80, "feature_extractor": nn.Identity(), "learning_rate": 0.05} if name == "dda" else {}
    ).fit(X[:600], Y[:600], DOMAINS[:600])
    samples = rows_of(model, DOMAINS < 2)
    dda = model._fit_method(TrainingSet(samples, samples.split(), (2,), 2, None, model.classes_, False), 0)
    model._state = replace(model._state, model=TableModel(None, dda))
    later = updated(model, rows_of(model, DOMAINS == 2))
    assert accuracy(later, 2) > 0.95
    assert accuracy(later, 3) > accuracy(model, 3)


def test_plots(model):
    figure = model.plot_simulation(X[DOMAINS == 12], Y[DOMAINS == 12])
    drawn = np.concatenate([points.get_offsets() for points in figure.axes[1].collections[-2:]])
    np.testing.assert_allclose(np.sort(drawn, axis=0), np.sort(model.simulate()[0], axis=0))
    assert len(figure.axes) == 3
    titles = [axis.get_title() for axis in model.plot_boundaries(X, Y, DOMAINS).axes]
    assert titles == [f"Domain {domain}" for domain in range(9, 21)]


def test_the_default_network_follows_a_rotation():
    model = DDAClassifier(max_steps=80, horizon=1, fallback=False, random_state=0)
    assert model.fit(X[SOURCE], Y[SOURCE], DOMAINS[SOURCE]).score(X[DOMAINS == 12], Y[DOMAINS == 12]) > 0.92


@pytest.mark.parametrize("name", ["dda", "linear"])
def test_a_domain_that_has_just_begun_changes_nothing(name):
    plain, begun = (quick(name).fit(X[:rows], Y[:rows], DOMAINS[:rows]) for rows in (2400, 2403))
    np.testing.assert_allclose(begun.predict_proba(X), plain.predict_proba(X, domains=13), atol=0.1)
    np.testing.assert_allclose(*(model.predict_proba(X, domains=12) for model in (begun, plain)), atol=0.1)


@pytest.mark.parametrize("name", ["dda", "linear"])
def test_a_class_that_the_last_domain_lacks_is_still_predicted(name):
    y = (np.degrees(np.arctan2(X[:, 1], X[:, 0])) - 24 * DOMAINS) % 360 // 120
    rows, tested = SOURCE & ((DOMAINS < 11) | (y != 2)), (DOMAINS == 12) & (y == 2)
    deep = {"feature_extractor": nn.Identity(), "max_steps": 80, "learning_rate": 0.05, "horizon": 1}
    model = quick(name, **deep if name == "dda" else {}).fit(X[rows], y[rows], DOMAINS[rows])
    assert model.score(X[tested], y[tested]) > 0.85


@pytest.mark.parametrize("edges", [[2.0], [-0.4, 0.4]])
def test_linear_dda_predicts_a_rare_class_and_one_between_others(edges):
    X, _, domains = steady(6, 500)
    y = np.digitize(X[:, 0], edges)
    assert LinearDDAClassifier().fit(X, y, domains).score(X[y == 1], y[y == 1]) > 0.75


def test_without_inner_steps_all_domains_are_alike():
    model = quick("dda", inner_steps=0).fit(X, Y, DOMAINS)
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(X, domains=0))


def test_linear_dda_recovers_the_rotation_in_the_units_of_x():
    X, y, domains = rotated_gaussian()
    units, (cos, sin) = np.array([1000, 0.01]), (np.cos(np.radians(12)), np.sin(np.radians(12)))
    found = LinearDDAClassifier().fit(X * units + 5, y, domains).transformation_
    np.testing.assert_allclose(found * units[:, None] / units, [[cos, sin], [-sin, cos]], atol=0.03)


def test_conjugate_gradients_solve_the_papers_system():
    X, y, domains = steady()
    samples = RowDataset(ImageScaler((3,)), X, y, domains).samples()
    # The paper has no ridge. Counting each row a million times makes ours negligible.
    moments = [Moments.of(own, 2).moved(np.eye(4), weight=1e6) for own in samples.split()]
    prior = np.zeros((4, 2))
    pairs = [(now, later.head()) for now, later in pairwise(moments)]
    left = sum(np.kron(head[:3] @ head[:3].T, now.gram) for now, head in pairs)
    right = sum(((now.cross - now.gram @ head) @ head[:3].T).ravel("F") for now, head in pairs)
    penalty = 0.01 * sum(now.rows * np.square(head[:3]).sum() for now, head in pairs)
    expected = np.linalg.solve(left + penalty * np.eye(12), right).reshape(4, 3, order="F")
    np.testing.assert_allclose(
        (fit_transformation(list(pairwise(moments)), prior, 0.01) - np.eye(4))[:, :3], expected, atol=1e-4
    )


def test_an_inner_step_descends_the_papers_loss_and_passes_second_order_gradients():
    torch.manual_seed(0)
    z, y, teacher = torch.randn(1, 9, 4).double(), torch.randint(3, (1, 9)), torch.randn(1, 9, 3).double()
    inner_loop = InnerLoop(4, 3, steps=1, distillation=0.3).double()
    start = nn.init.normal_(inner_loop.start)
    student = logits(z[0], start)
    soft = [(values / TEMPERATURE).log_softmax(dim=1) for values in (student, teacher[0])]
    divergence = nn.functional.kl_div(*soft, reduction="batchmean", log_target=True)
    loss = 0.7 * nn.functional.cross_entropy(student, y[0]) + 0.3 * TEMPERATURE**2 * divergence
    expected = start - inner_loop.log_step.exp() * torch.autograd.grad(loss, start)[0]
    torch.testing.assert_close(inner_loop(z, y, teacher)[0], expected)
    inner_loop.steps = 3
    assert torch.autograd.gradcheck(lambda z: inner_loop(z, y, teacher), z.requires_grad_())


def test_attention_reaches_all_earlier_domains_and_no_later_one():
    torch.manual_seed(0)
    transformer, history = DomainTransformer(4), torch.randn(30, 4, requires_grad=True)
    nn.init.normal_(transformer.value.weight)
    transformer(torch.randn(1, 5, 4), history, 19 - torch.arange(30)[None]).sum().backward()
    assert (history.grad.abs().sum(dim=1) > 0).tolist() == [True] * 20 + [False] * 10


def test_episodes_stay_small_and_reach_every_domain():
    domains = np.repeat(np.arange(100), 10)
    episodes = EpisodeSampler(RowDataset(ImageScaler((1,)), domains[:, None], domains, domains).samples().split())
    drawn = [episodes[seed] for seed in range(300)]
    assert max(episode.y.numel() + len(episode.earlier_x) for episode in drawn) < 600
    assert {int(period) for episode in drawn for period in episode.period} == set(range(100))
    for episode in drawn:
        assert (episode.y == episode.period[:, None]).all()
        assert (episode.earlier_x[:, 0] == episode.earlier_period).all()
        assert (episode.earlier_period < episode.period[0]).all()


@pytest.mark.parametrize("own_module", [False, True])
def test_images(own_module):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    images = (rng.integers(50, size=(300, 1, 6, 6)) + 80 * y[:, None, None, None]).astype(np.uint8)
    module = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1), nn.LazyConv2d(4, 3))
    before = copy.deepcopy(module[0].weight)
    model = quick("dda", feature_extractor=module if own_module else None, max_steps=30)
    model.fit(images, y, domains=np.arange(300) % 3)
    assert model.score(images, y) > 0.95
    assert torch.equal(module[0].weight, before)
    assert len(model.plot_simulation().axes) == 2
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(images), model.predict_proba(images))
    with pytest.raises(ValueError, match=r"shape \(1, 5, 6\), expected \(1, 6, 6\)"):
        model.predict(images[:, :, 1:])


def test_a_module_that_does_not_fit_the_rows():
    with pytest.raises(ValueError, match=r"batch of the shape \(rows, 2\)"):
        quick("dda", feature_extractor=nn.Linear(5, 3)).fit(X, Y, DOMAINS)


@pytest.mark.parametrize("own", [False, True], ids=["mlp", "own"])
@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
def test_it_trains_in_other_precisions(precision, own):
    with seeded(0):
        extractor = nn.Linear(3, 8) if own else None
    rows, classes, domains = steady()
    model = quick("dda", feature_extractor=extractor, max_steps=10, pl_trainer_kwargs={"precision": precision})
    assert model.fit(rows, classes, domains).score(rows, classes) > 0.7
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(rows), model.predict_proba(rows))
