"""The names under which a model's tests are saved."""

from whyworld.core.storage.parts import Layout, Layouts
from whyworld.diagnosis.baselines import Baselines
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.residuals import Regression
from whyworld.diagnosis.thresholds import Null

DIAGNOSIS_LAYOUTS: Layouts = {
    "tests": Layout.of(
        Calibration,
        "regressions nulls lengths clock periods causes twins zeros gaps frames converted "
        "uncalibrated",
    ),
    "regression": Layout.of(
        Regression,
        "test subject terms centre covariance coefficients curves slopes scale widening ceiling "
        "unit usual_loss usual_rate bulk familiar extent furthest",
    ),
    "baselines": Layout.of(Baselines, "centre weights limits"),
    "null": Layout.of(Null, "coverage spread freedom edge excess"),
}
