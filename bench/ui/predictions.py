"""Predictions from the app's store."""

from bench.pacing import StepPlan
from bench.predict.basis import Basis
from bench.predict.question import PredictionQuery
from bench.run import Run
from bench.service import predicting
from bench.setups import EngineSettings
from bench.ui.server import library
from bench.workload import Workload


def basis_of(run: Run) -> Basis:
    return predicting.basis_of(library(), run)


def basis_of_model(model: str, gpu: str, settings: EngineSettings, workload: Workload) -> Basis:
    return predicting.basis_of_model(library(), model, gpu, settings, workload)


def curve(basis: Basis, question: PredictionQuery) -> Run:
    return predicting.curve(library(), basis, question)


def point(basis: Basis, question: PredictionQuery, plan: StepPlan) -> Run:
    return predicting.point(library(), basis, question, plan)
