"""The probe's classifier: logistic regression on frozen features, with its penalty chosen by cross-validation."""

import warnings

import numpy as np
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

_FOLDS = 5


def reducer(train: np.ndarray, pca: int | None) -> Pipeline:
    """Standardises and keeps `pca` components. Without a limit it keeps all, which changes only the speed."""
    return make_pipeline(StandardScaler(), PCA(min(pca or train.shape[1], *train.shape), random_state=0)).fit(train)


def fit_classifier(features: np.ndarray, labels: np.ndarray) -> GridSearchCV:
    folds = StratifiedKFold(min(_FOLDS, np.unique(labels, return_counts=True)[1].min()), shuffle=True, random_state=0)
    search = GridSearchCV(LogisticRegression(max_iter=200), {"C": np.logspace(-4, 2, 7)}, cv=folds)
    with warnings.catch_warnings(action="ignore"):
        return search.fit(features, labels)


def measure(classifier: GridSearchCV, features: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    """Test accuracy with its Wilson interval, and for two classes the AUC."""
    right = int((classifier.predict(features) == labels).sum())
    low, high = stats.binomtest(right, len(labels)).proportion_ci(method="wilson")
    auc = None
    if len(classifier.classes_) == 2 and set(labels) == set(classifier.classes_):
        auc = float(roc_auc_score(labels == classifier.classes_[1], classifier.decision_function(features)))
    test = {"accuracy": right / len(labels), "low": float(low), "high": float(high), "auc": auc}
    return test | {"cross-validated": float(classifier.best_score_), "test clips": len(labels)}
