import jax
import jax.numpy as jnp
import numpy as np
import pytest

from whyworld.core.errors import DataError
from whyworld.core.progress import keeping_warnings, reporting_to
from whyworld.models.nn.networks import Dense
from whyworld.training.checkpoints import CheckpointStore, keeping
from whyworld.training.loop import Budget, descend, descend_keeping, rates

START = Dense(jnp.zeros((2, 1)), jnp.zeros(1))


def batches(random, steps):
    x = random.normal(size=(steps, 8, 2)).astype(np.float32)
    return x, x @ np.float32([[1], [-2]]) + 3


def squared_error(model, batch, spent, key):
    x, y = batch
    return ((model(x) - y + 0.01 * jax.random.normal(key, y.shape)) ** 2).mean()


def fitted(steps=300, rate=0.1, seed=0, objective=squared_error, **options):
    budget = Budget(steps, rate, final_rate=0.01)
    return descend(START, objective, batches, budget, label="Fitting", seed=seed, **options)


def test_descent_finds_the_minimum():
    model = fitted()
    np.testing.assert_allclose(model.weight[:, 0], [1, -2], atol=0.02)
    np.testing.assert_allclose(model.bias, 3, atol=0.02)


def test_a_frozen_part_stays_as_it_was():
    model = fitted(multiples=rates(START, (lambda m: m.bias, 1.0)))
    np.testing.assert_array_equal(model.weight, START.weight)
    np.testing.assert_allclose(model.bias, 3, atol=0.5)


def test_a_multiple_of_zero_holds_a_part_without_compiling_again():
    traces = []

    def counted(*arguments):
        traces.append(None)
        return squared_error(*arguments)

    moved, held = (
        fitted(objective=counted, multiples=rates(START, (lambda m: m.weight, pace), rest=1.0))
        for pace in (1.0, 0.0)
    )
    assert moved.weight.all() and not held.weight.any() and len(traces) == 1
    np.testing.assert_allclose(held.bias, 3, atol=0.5)


def test_a_multiple_scales_the_rate():
    model = fitted(steps=1, multiples=rates(START, (lambda m: m.bias, 5.0), rest=1.0))
    np.testing.assert_allclose(np.abs(model.weight), 0.1, rtol=1e-3)
    np.testing.assert_allclose(model.bias, 0.5, rtol=1e-3)


def test_the_seed_fixes_the_result():
    np.testing.assert_array_equal(fitted(seed=1).weight, fitted(seed=1).weight)
    assert (fitted(seed=1).weight != fitted(seed=2).weight).all()


def test_budgets_rates_and_seeds_share_one_trace():
    traces = []

    def counted(*arguments):
        traces.append(None)
        return squared_error(*arguments)

    fitted(objective=counted)
    fitted(objective=counted, steps=100, rate=0.01, seed=5)
    assert len(traces) == 1


def test_checkpoints_report_the_share_spent():
    shares = []
    fitted(steps=200, checkpoint=lambda model, share: shares.append(share))
    assert shares == [0.25, 0.5, 0.75, 1.0]


def test_soap_descends_a_narrow_slanted_valley_where_adam_crawls():
    def correlated(random, steps):
        x = (random.normal(size=(steps, 8, 2)) @ [[1, 1], [0.02, -0.02]]).astype(np.float32)
        return x, x @ np.float32([[1], [-2]]) + 3

    def miss(optimiser):
        budget = Budget(1500, 0.05, 0.01, optimiser)
        model = descend(START, squared_error, correlated, budget, label="Fitting", seed=0)
        return np.abs(model.weight[:, 0] - np.array([1, -2])).max()

    assert miss("soap") < miss("adam") / 3


def stopped_and_resumed(folder, run, stop):
    """The result, and the steps that were reported after the stop."""

    def interrupt(report):
        if report["step"] == stop:
            raise KeyboardInterrupt

    store = CheckpointStore(folder, {}, resume=False)
    with keeping(store), reporting_to(interrupt), pytest.raises(KeyboardInterrupt):
        run()
    reports = []
    with keeping(CheckpointStore(folder, {}, resume=True)), reporting_to(reports.append):
        return run(), [report["step"] for report in reports]


@pytest.mark.parametrize("optimiser", ["adam", "soap"])
def test_a_resumed_stage_remembers_its_optimiser_and_what_it_kept(tmp_path, optimiser):
    def run():
        return descend_keeping(
            START,
            squared_error,
            batches,
            Budget(200, 0.1, 0.01, optimiser),
            label="Fitting",
            seed=0,
            kept=(START, np.zeros(1, np.float32), 0.0),
            keep=lambda kept, model, spent: (
                model,
                kept[1] + np.array(model.bias),
                kept[2] + spent,
            ),
        )

    resumed, steps = stopped_and_resumed(tmp_path, run, 100)
    assert steps == [150, 200]
    for ours, unbroken in zip(*map(jax.tree.leaves, (resumed, run())), strict=True):
        assert type(ours) is type(unbroken) and np.array_equal(ours, unbroken)


def test_a_stage_whose_checkpoint_function_may_remember_is_done_again(tmp_path):
    _, steps = stopped_and_resumed(tmp_path, lambda: fitted(150, checkpoint=lambda *_: None), 100)
    assert steps == [50, 100, 150]


def test_a_stage_takes_no_entry_of_other_inputs_and_no_damaged_one(tmp_path, capsys):
    def steps_taken(**options):
        reports = []
        with keeping(CheckpointStore(tmp_path, {}, resume=True)), reporting_to(reports.append):
            fitted(100, **options)
        return len(reports)

    assert [steps_taken(), steps_taken(), steps_taken(rate=0.2), steps_taken(seed=1)] == [
        2,
        0,
        2,
        2,
    ]
    for entry in tmp_path.glob("*.stage"):
        entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    assert steps_taken() == 2 and "damaged" in capsys.readouterr().err


def test_a_fit_goes_on_where_no_checkpoint_can_be_written(tmp_path, capsys):
    (tmp_path / "file").touch()
    with keeping(CheckpointStore(tmp_path / "file" / "journal", {}, resume=False)):
        np.testing.assert_array_equal(fitted().weight, fitted().weight)
    assert capsys.readouterr().err.count("No checkpoint could be written") == 1


def steep(model, batch, spent, key):
    x, y = batch
    return jnp.cosh(model(x) - y).mean()


def test_a_stage_that_diverges_recovers_at_a_lower_rate_also_when_resumed(tmp_path):
    with keeping_warnings() as warnings:
        model = fitted(rate=100.0, objective=steep)
        resumed, _ = stopped_and_resumed(tmp_path, lambda: fitted(rate=100.0, objective=steep), 50)
    np.testing.assert_allclose(model.weight[:, 0], [1, -2], atol=0.1)
    np.testing.assert_array_equal(resumed.weight, model.weight)
    assert len(warnings) == 2 and warnings[0] == warnings[1] and "recovered" in warnings[0]


def test_a_stage_that_cannot_recover_stops_with_advice():
    with pytest.raises(DataError, match=r'"Fitting" diverged.*Lower the setting rate'):
        fitted(rate=1e12, objective=steep)
