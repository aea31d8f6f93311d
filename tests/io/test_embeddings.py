import functools
import http.server
import threading
import zipfile
from collections import Counter

import pytest

from ndgrad import nd
from ndgrad.contrib.text import embedding, utils, vocab


def test_a_vocabulary_orders_by_count_and_then_by_token():
    counter = utils.count_tokens_from_str("B a|c c\nd  d d", r" |\|", to_lower=True)
    words = vocab.Vocabulary(counter, most_freq_count=3, reserved_tokens=["<pad>"])
    assert words.idx_to_token == ["<unk>", "<pad>", "d", "c", "a"]
    assert words.to_tokens(words.to_indices(["c", "b"])) == ["c", "<unk>"]


def test_vectors_stay_with_their_tokens(here):
    (here / "v").write_text('5 2\n, 1 2 \n" 3 4 \n<unk> 5 6 \n\xa0 7 8 \n; 9 0 \n', "utf-8")
    vectors = embedding.CustomEmbedding("v", reserved_tokens=["<pad>"])
    assert vectors.idx_to_token == ["<unk>", "<pad>", ",", '"', "\xa0", ";"]
    assert vectors.idx_to_vec.asnumpy()[:, 0].tolist() == [5, 5, 1, 3, 7, 9]
    vectors.update_token_vectors(",", nd.array([8, 9]))
    joined = embedding.CompositeEmbedding(vocab.Vocabulary(Counter(",")), [vectors, vectors])
    assert joined.get_vecs_by_tokens([",", "x"]).asnumpy().tolist() == [[8, 9, 8, 9], [5, 6, 5, 6]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"a 1 2\nb 3", "line 2"), (b"a 0,1 0,2", "decimal comma"), (b"a 1 2\n\xe9 3 4", "line 2.*encoding")],
)
def test_unclear_vectors_are_refused(here, data, cause):
    (here / "v.txt").write_bytes(data)
    with pytest.raises(ValueError, match=rf"v\.txt: .*{cause}"):
        embedding.CustomEmbedding("v.txt")


def test_a_published_file_is_downloaded_once(here, monkeypatch):
    (here / "gluon/embeddings/glove").mkdir(parents=True)
    with zipfile.ZipFile("gluon/embeddings/glove/glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", "the 1 2\n")
    create = functools.partial(embedding.create, "GloVe", pretrained_file_name="glove.6B.50d.txt", embedding_root="e")
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert create().vec_len == 2
    (here / "e/glove/glove.6B.zip").unlink()
    assert create().get_vecs_by_tokens("The", lower_case_backup=True).asnumpy().tolist() == [1, 2]
