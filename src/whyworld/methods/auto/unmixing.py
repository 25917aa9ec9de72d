"""Finding the variables behind linearly mixed columns, and how many there are."""

import warnings
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import kurtosis

from whyworld.core.errors import DataError
from whyworld.core.progress import warn
from whyworld.core.threads import small_matrices
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.clock import choose_clock
from whyworld.methods.auto.discovery.transitions import Transitions, transitions
from whyworld.models.codecs.codec import LinearCodec
from whyworld.stats.regression import least_squares

_ROWS = 60_000
_NEGLIGIBLE_VARIANCE = 1e-6
_WEAKEST_MEMORY = 0.1
_SPIKY = 4.0


@small_matrices()
def find_variables(series: Sequence[Series], seed: int) -> LinearCodec:
    """Return variables of unit variance with independent innovations, by CCA and then ICA."""
    steps = transitions(series, 1, 2, _ROWS)
    if len(steps) < 4 * steps.history.shape[-1]:
        raise DataError(
            f"{len(steps)} usable steps are too few to unmix {steps.outcomes.shape[1]} columns. "
            "Record more, or use `--variables columns`."
        )
    frames = steps.outcomes
    unmixing = _predictable_directions(steps)
    identified = False
    # The clock is judged variable by variable, so it needs a first guess at the variables.
    for _ in range(2):
        projected = [episode._replace(values=episode.values @ unmixing) for episode in series]
        clock = choose_clock(projected)
        rotation, identified = _separate(transitions(projected, clock, 2, _ROWS), seed)
        unmixing = unmixing @ rotation
        unmixing /= (frames @ unmixing).std(axis=0)
    if not identified:
        warn(
            "The surprises in this data are Gaussian and alike in every environment, so some "
            "variables may be mixtures of the real ones. Recordings of a change would help."
        )
    codes = frames @ unmixing
    mixing = least_squares(codes, frames)
    # ICA leaves order and sign open. Tie both to the column that each variable moves most.
    loudest = np.abs(mixing).argmax(axis=1)
    signs = np.sign(mixing[np.arange(len(mixing)), loudest])
    order = np.argsort(loudest, kind="stable")
    return LinearCodec(
        jnp.asarray((unmixing * signs)[:, order]), jnp.asarray((mixing * signs[:, None])[order])
    )


def _whitening(rows: Float[np.ndarray, "row column"], least: float) -> np.ndarray:
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
    kept = variances > least * variances[-1]
    return directions[:, kept] / np.sqrt(variances[kept])


def _predictable_directions(steps: Transitions) -> Float[np.ndarray, "observation latent"]:
    """Return the canonical directions that the past predicts.

    The rest is sensor noise, whatever its size.
    """
    frames = steps.outcomes - steps.outcomes.mean(axis=0)
    past = steps.history.reshape(len(steps), -1)
    past = (past - past.mean(axis=0)) @ _whitening(past, 1e-10)
    whitening = _whitening(frames, _NEGLIGIBLE_VARIANCE)
    cross = (frames @ whitening).T @ past / len(steps)
    directions, correlations, _ = np.linalg.svd(cross, full_matrices=False)
    chance = 1.2 * sum(np.sqrt(size / len(steps)) for size in cross.shape)
    count = int((correlations > np.clip(chance, _WEAKEST_MEMORY, 0.9)).sum())
    return whitening @ directions[:, :count] if count else whitening


def _innovations(steps: Transitions, fitted: slice, rows: slice) -> Float[np.ndarray, "row latent"]:
    """Return the errors on `rows` of a robust vector autoregression of the `fitted` rows."""
    inputs = steps.affine([feature for source in steps.varying for feature in steps.motion(source)])
    known, outcomes = inputs[fitted], steps.outcomes[fitted]

    def reweighted(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coefficients = least_squares(known, outcomes, weights)
        errors = outcomes - known @ coefficients
        distances = np.sum((errors @ _whitening(errors, 1e-8)) ** 2, axis=1)
        return 1 / (np.median(distances) + distances + 1e-12), coefficients

    weights, coefficients = reweighted(np.ones(len(known)))
    for _ in range(5):
        weights, coefficients = reweighted(weights)
    return steps.outcomes[rows] - inputs[rows] @ coefficients


def _separate(steps: Transitions, seed: int) -> tuple[Float[np.ndarray, "latent latent"], bool]:
    """Return FastICA's unmixing of the innovations, and whether the data identifies it."""
    from sklearn.decomposition import FastICA

    latents = steps.outcomes.shape[1]
    if latents == 1:
        return np.eye(1), True
    enough = min(rows.stop - rows.start for rows in steps.groups) > 20 * steps.history.shape[-1]
    groups = steps.groups if enough else [slice(None)]
    innovations = np.concatenate([_innovations(steps, rows, rows) for rows in groups])
    # A variable that is predicted exactly has no innovations, but must keep its place.
    variances, directions = np.linalg.eigh(np.cov(innovations.T))
    whitening = directions / np.sqrt(np.maximum(variances, 1e-8 * variances[-1] + 1e-24))
    white = (innovations - innovations.mean(axis=0)) @ whitening
    with warnings.catch_warnings():
        # Gaussian components never converge. They are dealt with below.
        warnings.simplefilter("ignore")
        rotation = FastICA(whiten=False, random_state=seed).fit(white).components_.T  # pyright: ignore[reportArgumentType]
    tails = np.nan_to_num(kurtosis(white @ rotation))
    if np.median(tails) > _SPIKY / 4 and tails.max() > _SPIKY:
        rotation = _follow_spikes(white, rotation, tails > _SPIKY / 4)
    unmixing = whitening @ rotation

    gaussian = np.abs(tails) < max(0.3, 5 * np.sqrt(24 / (len(steps) * steps.independent)))
    if gaussian.sum() < 2:
        return unmixing, True
    shared = _innovations(steps, groups[0], slice(None)) @ unmixing[:, gaussian]
    turn, identified = _diagonalise(shared, steps)
    unmixing[:, gaussian] = unmixing[:, gaussian] @ turn
    return unmixing, identified


def _follow_spikes(
    innovations: Float[np.ndarray, "row latent"],
    unmixing: Float[np.ndarray, "latent latent"],
    spiky: np.ndarray,
) -> Float[np.ndarray, "latent latent"]:
    """Refine the directions along which rare large innovations lie, by EM.

    ICA insists that components be uncorrelated, which sensor noise makes false. Here a row is
    correlated Gaussian noise, that plus a small or large jolt to one variable, or an outlier.
    """
    rows, latents = innovations.shape
    mixing = np.linalg.inv(unmixing)
    axes = mixing[spiky]
    jolts = np.repeat([[2.0], [20.0]], len(axes), axis=1)
    noise, outliers = 0.3 * np.eye(latents), 5.0 * np.eye(latents)
    shares = np.r_[0.6, np.full(jolts.size, 0.39 / jolts.size), 0.01]

    # Rows come last, since NumPy is slow along short axes.
    columns = np.ascontiguousarray(innovations.T)

    def refined(
        axes: np.ndarray,
        jolts: np.ndarray,
        noise: np.ndarray,
        outliers: np.ndarray,
        shares: np.ndarray,
    ) -> tuple[np.ndarray, ...]:
        readers = np.linalg.solve(noise, axes.T)
        readings, sharpness = readers.T @ columns, np.sum(axes * readers.T, axis=1)
        posterior_variance, squares = 1 / (1 / jolts + sharpness), readings**2
        wider = np.linalg.inv(noise) - np.linalg.inv(outliers)
        volumes = np.linalg.slogdet(outliers)[1] - np.linalg.slogdet(noise)[1]
        odds = np.zeros((len(shares), rows), np.float32)
        odds[1:-1] = (posterior_variance[..., None] / 2 * squares).reshape(-1, rows)
        odds[-1] = np.einsum("lr,lr->r", wider @ columns, columns) / 2
        prices = np.r_[0, np.log1p(jolts * sharpness).ravel(), volumes] / 2 - np.log(shares)
        membership = softmax(odds - np.float32(prices[:, None]), axis=0)
        counts = membership.sum(axis=1, dtype=float)
        in_jolt, is_outlier = membership[1:-1].reshape(*jolts.shape, rows), membership[-1]
        jolted = counts[1:-1].reshape(jolts.shape)
        energy = (
            posterior_variance**2 * np.einsum("kar,ar->ka", in_jolt, squares)
            + posterior_variance * jolted
            + 1e-9
        )
        total = energy.sum(axis=0)[:, None]
        axes = (
            (np.einsum("kar,ka->ar", in_jolt, posterior_variance) * readings) @ innovations / total
        )
        outlying = (columns * is_outlier) @ innovations
        scatter = columns @ innovations - outlying - axes.T @ (axes * total)
        noise = scatter / (rows - counts[-1]) + 1e-4 * np.eye(latents)
        outliers = outlying / (counts[-1] + 1e-9) + 1e-3 * np.eye(latents)
        return axes, energy / (jolted + 1e-9), noise, outliers, counts / rows + 1e-9

    for _ in range(30):
        axes, jolts, noise, outliers, shares = refined(axes, jolts, noise, outliers, shares)
    mixing[spiky] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    # Two axes that ran together would lose a variable.
    return np.linalg.inv(mixing) if np.linalg.cond(mixing) < 30 else unmixing


def _diagonalise(
    innovations: Float[np.ndarray, "row latent"], steps: Transitions
) -> tuple[Float[np.ndarray, "latent latent"], bool]:
    """Unmix Gaussian innovations by joint diagonalisation, and say whether that is unique.

    So find the axes on which every environment's covariance is diagonal.
    """
    latents = innovations.shape[1]
    variances, directions = np.linalg.eigh(np.cov(innovations[steps.groups[0]].T))
    whitening = directions / np.sqrt(np.maximum(variances, 1e-24))
    white = innovations @ whitening
    moments = np.array([white[rows].T @ white[rows] / len(white[rows]) for rows in steps.groups])
    start = np.linalg.eigh(np.tensordot(np.arange(1, len(moments) + 1) ** 0.5, moments, 1))[1]
    upper = np.triu_indices(latents, 1)

    def turned(angles: np.ndarray) -> np.ndarray:
        generator = np.zeros((latents, latents))
        generator[upper] = angles
        return start @ expm(generator - generator.T)

    def log_variances(turn: np.ndarray) -> Float[np.ndarray, "environment latent"]:
        return np.log(np.sum(moments @ turn * turn, axis=1) + 1e-9)

    angles = np.zeros(len(upper[0]))
    turn = turned(minimize(lambda x: log_variances(turned(x)).sum(), angles, method="L-BFGS-B").x)
    profiles = log_variances(turn)
    apart = np.ptp(profiles[:, :, None] - profiles[:, None, :], axis=0)[upper]
    chance = 8 * np.sqrt(len(moments) / (len(steps) * steps.independent))
    return whitening @ turn, bool(apart.min() > chance)
