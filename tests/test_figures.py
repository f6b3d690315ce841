import plotly.graph_objects as go
import pytest

from bench.compare.decision import decide
from bench.compare.examples import EXAMPLES
from bench.compare.report import comparison
from bench.core.setups import EngineSettings
from bench.core.sla import Sla
from bench.export.figures import figure
from bench.memory.report import fit_report
from bench.memory.subject import find_card, find_subject
from bench.predict.calibration import calibrate
from bench.predict.curves import predict_curve
from bench.predict.query import PredictionQuery
from bench.report.load_charts import ChartedRun, load_charts
from tests.helpers import example_question


def assert_valid(charts):
    """The pages skip Plotly's own checks, for speed."""
    for chart in charts:
        drawn = figure(chart).to_dict()
        assert len(go.Figure(drawn).data) == len(drawn["data"]) >= len(chart.series) > 0


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_examples_charts_are_valid_plotly(example, library):
    assert_valid(comparison.charts(decide(example_question(library, example))))


def test_bands_and_stacked_bars_are_too(library):
    predicted = predict_curve(calibrate(library["cpu-smollm2-135m"]), PredictionQuery())
    assert_valid(load_charts([ChartedRun("a", "A", predicted)], Sla()))
    subject = find_subject("mistral-7b", None)
    assert_valid(
        fit_report(subject, subject.fit_on(find_card("3090"), EngineSettings()), []).charts
    )
