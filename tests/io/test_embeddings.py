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


@pytest.mark.parametrize("mark", [" ", "\t", "::"])
@pytest.mark.parametrize("token", [",", ";", "|", "#", "$5", "7", '"', '"the"', "a,b", "\xa0", " ", "", "\x1a"])
def test_any_token_may_come_first(here, mark, token):
    tokens = [token, "the", "\ufeffthe"]
    (here / "v").write_text("".join(f"{x}{mark}{at}{mark}2\n" for at, x in enumerate(tokens, 1)), "utf-8")
    vectors = embedding.CustomEmbedding("v", elem_delim=mark)
    assert vectors.idx_to_token[1:] == tokens
    assert vectors.idx_to_vec.asnumpy()[1:].tolist() == [[1, 2], [2, 2], [3, 2]]


@pytest.mark.parametrize("between", ["\t", " "])
def test_spaces_before_a_tab_belong_to_the_token(here, between):
    tokens = ["the", " the", "the ", "top 10"]
    (here / "v").write_text("".join(f"{x}\t{at}{between}5\n" for at, x in enumerate(tokens)))
    vectors = embedding.CustomEmbedding("v")
    assert vectors.get_vecs_by_tokens(tokens).asnumpy().tolist() == [[at, 5] for at in range(4)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a 1 2\nb 3", "line 2"),
        (b"a\t1\t2\nb\t\t3\t4", "line 2.*empty"),
        (b"a 0,1 0,2", "decimal comma"),
        (b"a 1 2\n\xe9 3 4", "line 2.*encoding"),
    ],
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
