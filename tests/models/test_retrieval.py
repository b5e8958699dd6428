import numpy as np
import pytest

from ldri_tf import InputError, Retriever
from ldri_tf.legacy_keras import tf
from ldri_tf.models.implicit import ACML, RECOMMENDERS


def test_losses_by_hand():
    positive, negatives = tf.constant([[0.0]]), tf.constant([[0.5, -3, -0.5, -2, -1]])
    found = {
        name: float(tf.squeeze(model(1, 10).pair_loss(positive, positive))) for name, model in RECOMMENDERS.items()
    }
    assert found == pytest.approx({"bpr": np.log(2), "pmf": 0.25, "u-cml": 1, "a-cml": np.log(3)})
    assert ACML(1, 10).pair_loss(positive, negatives).numpy() == pytest.approx([np.log(5) * 1.5])


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_each_finds_the_planted_groups(name):
    rng = np.random.default_rng(0)
    user = rng.integers(120, size=1200)
    item = user % 3 * 20 + rng.integers(20, size=1200)
    retriever = Retriever([f"u{n}" for n in user], item, name, size=8)
    found = retriever.recommend(["u0", "u1", "u2", "u3", "stranger"], k=5)
    assert found.groupby("user").size().tolist() == [5] * 5
    known = found[found["user"] != "stranger"].assign(code=lambda rows: rows["user"].str[1:].astype(int))
    assert (known["item"] // 20 == known["code"] % 3).mean() >= 0.9
    assert not set(zip(known["code"], known["item"], strict=True)) & set(zip(user, item, strict=True))
    model = retriever.model
    affinity = model.affinity(model.p[retriever.users.get_loc("u0")], model.q, model.b).numpy()
    assert np.ptp(retriever.scores(["u0"])[0] - affinity) < 1e-4
    assert "cml" not in name or np.linalg.norm(model.q, axis=1).max() <= 1 + 1e-6


def test_similarity_is_the_cosine_and_refuses_an_unknown_item():
    retriever = Retriever(["u", "v"], ["a", "b"], size=2, epochs=1)
    retriever.model.q.assign([[3, 4], [1, 0]])
    assert retriever.similarity(["a", "a"], ["b", "a"]) == pytest.approx([0.6, 1])
    pytest.raises(InputError, retriever.similarity, ["a"], ["stranger"]).match("'stranger'.*`catalogue`")


def test_it_trains_in_fit_or_once_on_first_use(monkeypatch):
    fits, fit = [], Retriever.fit
    monkeypatch.setattr(Retriever, "fit", lambda self: fits.append(self) or fit(self))
    lazy, eager = (Retriever([1, 1, 2], ["a", "b", "c"], epochs=1) for _ in range(2))
    assert fits == []
    assert eager.fit().recommend([1, 2]).equals(lazy.recommend([1, 2]))
    assert fits == [eager, lazy]
