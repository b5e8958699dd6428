"""Free text is the same bag of words in a file and in a request."""

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import ldri_tf
from ldri_tf.export.kinds import GRAPH_KINDS
from ldri_tf.features.words import split_words
from ldri_tf.legacy_keras import tf
from tests import support


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Visa-free? YES, for 90 days!", ["visa", "free", "yes", "for", "90", "days"]),
        (" GRÖSSE\tİzmir ", ["grösse", "izmir"]),
        ("东京 hotels", ["东", "京", "hotels"]),
        ("?!", []),
        ("a " * 300, ["a"] * 200),
    ],
)
def test_words(text, words):
    assert split_words(pa.array([text])).to_pylist() == [words]


@given(st.lists(st.text(st.characters(max_codepoint=0x9FFF, codec="utf-8"), max_size=30), min_size=1, max_size=8))
@example(["ΟΔΟΣ οδος", "İİ ẞ ǅ", "", "a " * 300])
def test_arrow_and_the_graph_find_the_same_words(cells):
    served = GRAPH_KINDS["text"].tokens(None, tf.constant(cells)).to_list()
    assert [[word.decode() for word in words] for words in served] == split_words(pa.array(cells)).to_pylist()


def test_a_title_ranks_a_new_item_offline_and_served(news, tmp_path):
    log, items = news["interactions"]["path"], news["items"]["path"]
    good = items["vector"].str[0] > 0
    items["title"] = good.map({True: "A GREAT read", False: "A dull read"}) + ", part " + items["story"]
    news["items"] = {"path": items, "released": "Published At", "text": ["title"]}
    model = support.train(news, tmp_path, last="export")
    rows = log.tail(2).assign(reader="003", story="new", title=["Great news", "DULL news"], position=1)
    offline = model.score(rows)["score"]
    assert offline.iloc[0] > offline.iloc[1] + 0.1
    with ldri_tf.Server(support.exports(model), 0, 0) as server, ldri_tf.Client(server.rest_url) as client:
        served = client.score(support.raw_rows(model, rows).to_pandas())["score"]
    assert served.tolist() == pytest.approx(offline.tolist(), abs=1e-5)
