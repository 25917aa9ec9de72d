"""A fitted model, and everything that can be asked of it.

What only some verbs need is imported on use, since a forecast should not wait for it.
"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from whyworld import catalogue
from whyworld.api.arguments import DEFAULT_FALSE_ALARM, Span, check_choice, check_seed
from whyworld.api.blending import with_blend
from whyworld.api.control.aims import Cost, Goal, Limits
from whyworld.api.control.dynamics import Dynamics
from whyworld.api.control.planner import DEFAULT_SAMPLES, Planner
from whyworld.api.fitted import Fitted
from whyworld.api.fitting.knowledge import Edges, as_list
from whyworld.api.fitting.timeless import in_runs
from whyworld.api.forecasting import predict
from whyworld.api.frames import interactions, pictures
from whyworld.api.frames.forecasts import drawn
from whyworld.api.frames.images import as_seen
from whyworld.api.frames.interactions import InteractionMap
from whyworld.api.monitor import Monitor
from whyworld.api.recordings import Data, read_with_notes
from whyworld.api.results.categories import diagnosis_by_column, forecast_by_column, graph_by_column
from whyworld.api.results.diagnosis import Diagnosis, diagnose
from whyworld.api.results.encoding import Encoding, encode
from whyworld.api.results.prediction import Prediction
from whyworld.api.what_if import Values, answer, ask
from whyworld.core.errors import SettingError
from whyworld.core.paths import expanded
from whyworld.core.progress import Callback, keeping_warnings, reporting_to, showing
from whyworld.core.settings import Effort, Variables
from whyworld.core.storage.files import MODEL_SUFFIX, PathLike, check_output

if TYPE_CHECKING:
    from whyworld.api.backtest import Backtest
    from whyworld.api.control.environment import ModelEnv
    from whyworld.api.culprits import Culprits
    from whyworld.api.reporting import Report
    from whyworld.api.results.graph import Graph
    from whyworld.api.scoring.evaluation import Evaluation


class Model:
    """A model is what `fit`, `load` and `adapt` return. It never changes.

    `data` is anything that `read` takes, and `**options` are `read`'s. The model remembers its
    columns and its clock, so options are seldom needed.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @property
    def variables(self) -> list[str]:
        return self._fitted.manifest.columns

    @property
    def environments(self) -> list[str]:
        """The reference comes first."""
        return list(self._fitted.manifest.data.environments)

    @property
    def regimes(self) -> list[dict[str, Any]]:
        """What `environment="auto"` found: each one's name, frames, differs and stretches."""
        return [regime.summary() for regime in self._fitted.manifest.regimes]

    @property
    def warnings(self) -> list[str]:
        """Every caution that fitting and adapting gave, about the data or the model."""
        return list(self._fitted.manifest.warnings)

    def graph(self) -> "Graph":
        """Return what drives what, and which mechanisms differ in each environment."""
        from whyworld.api.results.graph import graph_of

        return graph_by_column(graph_of(self._fitted), self._fitted.manifest.data)

    def diagnose(
        self,
        data: Data,
        *,
        against: str | None = None,
        false_alarm: float = DEFAULT_FALSE_ALARM,
        **options: Any,
    ) -> Diagnosis:
        """Say which mechanisms differ from those of `against`, by default the reference."""
        data = read_with_notes(data, options, like=self._fitted.manifest.data, judging=True)
        data = in_runs(data) if self._fitted.timeless else data
        seen = as_seen(self._fitted, data)
        found = diagnose(self._fitted, data, seen, against, false_alarm)
        return diagnosis_by_column(found, data.schema)

    def backtest(
        self,
        healthy: Data,
        faulty: Data,
        *,
        culprits: "Culprits | None" = None,
        against: str | None = None,
        false_alarm: float = DEFAULT_FALSE_ALARM,
        **options: Any,
    ) -> "Backtest":
        """Count false alarms and faults caught in recordings of known truth, beside baselines.

        `culprits` is a JSON file or a mapping, from each faulty file to the columns to blame.
        """
        from whyworld.api.backtest import backtest

        like = self._fitted.manifest.data
        sides = (
            read_with_notes(side, options, like=like, judging=True) for side in (healthy, faulty)
        )
        good, bad = map(in_runs, sides) if self._fitted.timeless else sides
        return backtest(self._fitted, good, bad, culprits, against, false_alarm)

    def report(
        self,
        data: Data,
        *,
        against: str | None = None,
        false_alarm: float = DEFAULT_FALSE_ALARM,
        **options: Any,
    ) -> "Report":
        """Return a diagnosis with the graph, responses and forecasts, which saves as one page."""
        from whyworld.api.reporting import report

        self._fitted.check_has_time("draw the responses and forecasts of a report")
        data = read_with_notes(data, options, like=self._fitted.manifest.data, judging=True)
        return report(self._fitted, data, against, false_alarm)

    def explore(self, data: Data, *, port: int = 0, browser: bool = True, **options: Any) -> None:
        """Serve a page to play with the model on, to this machine alone, until interrupted."""
        self._fitted.check_has_time("play forecasts")
        if not (find_spec("fastapi") and find_spec("uvicorn")):
            raise SettingError("Exploring needs a server. Run pip install 'whyworld[explore]'.")
        from whyworld.api.playground import playground_by_column
        from whyworld.report.explore.server import listening, serve

        with listening(port) as listener:
            data = read_with_notes(data, options, like=self._fitted.manifest.data)
            serve(playground_by_column(self._fitted, data), listener, browser=browser)

    def watch(
        self,
        *,
        against: str | None = None,
        false_alarm: float = DEFAULT_FALSE_ALARM,
        **options: Any,
    ) -> Monitor:
        """Return a monitor for rows or frames. `false_alarm` is per 100,000 healthy ones."""
        return Monitor(self._fitted, against, false_alarm, options)

    def adapt(
        self,
        data: Data,
        *,
        name: str | None = None,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
        progress: bool = True,
        **options: Any,
    ) -> "Model":
        """Return a model that also knows the environment in `data`, and is as before elsewhere."""
        from whyworld.api.fitting.adapting import adapt_model

        seed = check_seed(seed)
        with showing(progress), keeping_warnings() as cautions:
            data = read_with_notes(data, options, like=self._fitted.manifest.data)
            adapted = adapt_model(self._fitted, data, name, settings or {}, seed)
        return Model(adapted.with_warnings(cautions))

    def encode(self, data: Data, **options: Any) -> Encoding:
        """Return the model's variables in every frame."""
        return encode(self._fitted, read_with_notes(data, options, like=self._fitted.manifest.data))

    def predict(
        self,
        data: Data,
        *,
        context: Span | None = None,
        horizon: Span | None = None,
        as_environment: str | None = None,
        closed_loop: bool = False,
        do: Values | None = None,
        cut: Edges = (),
        counterfactual: bool = False,
        recorded_as: str | None = None,
        **options: Any,
    ) -> Prediction:
        """Forecast each episode from its first `context` frames and its actions.

        `context` and `horizon` are frames, or times like "0.5s". The default horizon is the
        rest of the episode. `as_environment` may be a sum, like "worn+loaded". Actions that follow
        the state are the learned controller's where they are absent, or with `closed_loop`.

        What if: `do` sets variables or actions after the context, each to a number or to one per
        frame. `cut` has edges, "CAUSE->EFFECT", whose effect sees its cause stand still. A
        `counterfactual` keeps the noise of the recording, which was made in `recorded_as`.
        """
        self._fitted.check_has_time("forecast")
        question = ask(self._fitted, do, cut, counterfactual, recorded_as)
        fitted = with_blend(self._fitted, as_environment)
        schema = self._fitted.manifest.data
        all_driven = 0 < len(fitted.driven) == len(schema.actions)
        data = read_with_notes(data, options, like=schema, actions_optional=all_driven)
        seen = as_seen(fitted, data)
        asked = fitted, seen, context, horizon, as_environment, closed_loop
        forecast = predict(*asked) if question is None else answer(question, *asked)
        forecast = (
            forecast if fitted.image_codec is None else drawn(fitted.image_codec, forecast, data)
        )
        return forecast_by_column(forecast)

    def evaluate(
        self,
        data: Data,
        *,
        horizon: Span | Iterable[Span] | None = None,
        context: Span | None = None,
        as_environment: str | None = None,
        **options: Any,
    ) -> "Evaluation":
        """Score forecasts from many start points, and recovery where `data` holds the truth."""
        from whyworld.api.scoring.evaluation import evaluate

        if any(option is not None for option in (horizon, context, as_environment)):
            self._fitted.check_has_time("score forecasts")
        fitted = with_blend(self._fitted, as_environment)
        data = read_with_notes(data, options, like=fitted.manifest.data)
        return evaluate(fitted, data, horizon, context, as_environment)

    def dynamics(self, *, as_environment: str | None = None) -> Dynamics:
        """Return the model as a step function on NumPy arrays, which can be linearised.

        For this, `planner` and `to_gymnasium`, the environment defaults to the last adapted, else
        the reference.
        """
        return Dynamics(self._fitted, as_environment)

    def planner(
        self,
        *,
        goal: Goal | None = None,
        cost: Cost | None = None,
        limits: Limits | None = None,
        horizon: Span | None = None,
        samples: int = DEFAULT_SAMPLES,
        seed: int = 0,
        as_environment: str | None = None,
    ) -> Planner:
        """Return a controller whose `act` takes an observation and gives an action.

        `goal` maps columns to values, and `limits` every action to its lowest and highest. `cost`
        takes a dict of NumPy arrays, one per column and action, and gives each element's cost.
        """
        return Planner(self._fitted, as_environment, goal, cost, limits, horizon, samples, seed)

    def to_gymnasium(
        self,
        data: Data,
        *,
        goal: Goal | None = None,
        cost: Cost | None = None,
        limits: Limits | None = None,
        length: Span = 200,
        as_environment: str | None = None,
        **options: Any,
    ) -> "ModelEnv":
        """Return an environment whose episodes start at moments of `data`.

        They last `length` frames.

        The reward is minus the cost, as `planner` takes it. `limits` default to those of `data`.
        """
        if not find_spec("gymnasium"):
            raise SettingError("An environment needs Gymnasium. Run pip install 'whyworld[gym]'.")
        from whyworld.api.control.environment import ModelEnv

        dynamics = self.dynamics(as_environment=as_environment)
        data = read_with_notes(data, options, like=self._fitted.manifest.data)
        return ModelEnv(self._fitted, dynamics, data, goal, cost, limits, length)

    def touches(self, frame: ArrayLike, action: ArrayLike) -> np.ndarray:
        """Return the chance that `action`, done in `frame`, touches each variable.

        A frame is a uint8 image or a row of observations. Leading axes are batches.
        """
        return interactions.touches(self._fitted, frame, action)

    def interaction_map(self, frame: ArrayLike, *, resolution: int = 64) -> InteractionMap:
        """Return `touches` on a grid of all actions, for a model with one or two."""
        return interactions.interaction_map(self._fitted, frame, resolution)

    def action_for(self, frame: ArrayLike, variable: str) -> np.ndarray:
        """Return a recorded action that touches `variable` in `frame`, and few others."""
        return interactions.action_for(self._fitted, frame, variable)

    def next_frame(
        self, frame: ArrayLike, action: ArrayLike, *, as_environment: str | None = None
    ) -> np.ndarray:
        """Return the frame that shows the variables expected after `action`."""
        self._fitted.check_has_time("tell the next frame")
        fitted = with_blend(self._fitted, as_environment)
        return interactions.next_frame(fitted, frame, action, as_environment)

    def mix(
        self, first: ArrayLike, second: ArrayLike, variables: str | Iterable[str]
    ) -> np.ndarray:
        """Return the frame with these `variables` as in `second`, and the rest as in `first`."""
        return interactions.mix(self._fitted, first, second, variables)

    def traverse(self, frame: ArrayLike, variable: str, *, steps: int = 7) -> np.ndarray:
        """Return frames in which `variable` runs through its range, and the rest stay put."""
        return pictures.traverse(self._fitted, frame, variable, steps)

    def sensitivity(self, frame: ArrayLike) -> np.ndarray:
        """Return, per variable, how much each pixel or column of `frame` moves with it."""
        return pictures.sensitivity(self._fitted, frame)

    def uncertainty(self, frame: ArrayLike) -> np.ndarray:
        """Return the standard error with which each place and angle is read from `frame`."""
        return pictures.uncertainty(self._fitted, frame)

    def save(self, path: PathLike) -> None:
        """Write one .safetensors file, which `load` reads."""
        self._fitted.save(check_output(path, [MODEL_SUFFIX]))

    def to_dict(self) -> dict[str, Any]:
        """Return what `inspect` says of the saved model."""
        return self._fitted.manifest.summary()

    def __repr__(self) -> str:
        return str(self._fitted.manifest)


def fit(
    data: Data,
    *,
    method: str = catalogue.DEFAULT_METHOD,
    variables: Variables | None = None,
    effort: Effort = "normal",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    require: Edges = (),
    forbid: Edges = (),
    output: PathLike | None = None,
    resume: bool = False,
    callback: Callback | None = None,
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Learn a world model from `data`, which is anything that `read` takes, with its `options`.

    With `variables="columns"`, the default for tables, each column is a variable. With "latent",
    the default for arrays, the columns are mixtures of variables that are to be found.
    `require` and `forbid` are edges, each "CAUSE->EFFECT" or a pair, of names or globs.
    With `environment="auto"` and no column of that name, the environments are found as regimes.

    With `output`, the model is saved there, and until then checkpoints are kept beside it, from
    which `resume` goes on. `callback` is handed a dict of `stage`, `step`, `steps` and `loss`.
    Several processes share the fit through a `coordinator`: "slurm", or the "HOST:PORT" of the
    first, with the number of `processes` and each one's `process_id`.
    """
    from whyworld.api.fitting.checkpoints import check_all_share, checkpointing, describe_fit
    from whyworld.api.fitting.pipeline import fit_model
    from whyworld.api.fitting.regimes import read_labelled, with_regimes
    from whyworld.training.cluster import joining
    from whyworld.training.processes import is_first, together, wait_for_all

    check_choice("effort", effort, get_args(Effort))
    if variables is not None:
        check_choice("variables", variables, get_args(Variables))
    seed = check_seed(seed)
    parsed = catalogue.method(method).recipe().settings.parse(settings or {})
    path = None if output is None else check_output(output, [MODEL_SUFFIX])
    if resume and path is None:
        raise SettingError(
            "resume needs the `output` of the fit, beside which its checkpoint lies."
        )
    if callback is not None and not callable(callback):
        raise SettingError(f"callback must be a function of one dict, not {callback!r}.")
    edges = as_list(require), as_list(forbid)
    with showing(progress), joining(coordinator, processes, process_id), ExitStack() as stack:
        stack.enter_context(reporting_to(callback if is_first() else None))
        cautions = stack.enter_context(keeping_warnings())
        data, regimes = read_labelled(data, options, method, variables, seed)
        if path is not None or together():
            chosen = parsed.model_dump(mode="json"), variables, effort, seed, repr(edges)
            check_all_share(described := describe_fit(data, method, chosen))
            stack.enter_context(checkpointing(path, described, resume))
        fitted = fit_model(data, method, parsed, variables, effort, seed, edges)
        model = Model(with_regimes(fitted, regimes).with_warnings(cautions))
        if path is not None and is_first():
            model.save(path)
        wait_for_all()
        return model


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` wrote. No code in the file is run."""
    return Model(Fitted.load(expanded(path)))
