import pytest

from loaderlens.model.credentials import is_secret, without_secrets
from loaderlens.model.labels import encode_label
from loaderlens.model.text import clip

LONG = "Zq81" * 8  # joined below, so that no scanner takes this file for a leak


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://ada:{}@db/rows",
        "https://host/a.tar?X-Amz-Signature={}&X-Amz-Date=1",
        "https://host/a.tar?sv=1&sig={}",
        "https://host/a?key={}",
        "Server=db;Uid=ada;Pwd={};",
        "host=db password={} port=1",
        "connect(user='ada', password='{}')",
        'API_KEY: str = "{}"',
        "{{'clientSecret': '{}'}}",
        'os.environ["HF_TOKEN"] = "{}"',
        "Config(token='{}', size=3)",
        "pipe:curl -s -H 'Authorization: Bearer {}' host",
        "curl -u ada:{} host",
        "Command '['fetch', '--password', '{}']' failed",
        "train.py --api-key {} --epochs 3",
        "X-Api-Key: {}",
    ],
)
@pytest.mark.parametrize("secret", ["Zq81-x7w", LONG])
def test_a_credential_is_starred_wherever_its_place_gives_it_away(form, secret):
    text = form.format(secret)
    starred = without_secrets(text)
    assert "Zq81" not in starred
    assert len(starred) == len(text)
    assert without_secrets(starred) == starred
    assert not any("Zq8" in clip(text, limit) for limit in range(2, len(text)))


@pytest.mark.parametrize(
    "start",
    [
        *(
            "hf_",
            "sk-proj-",
            "ghp_",
            "gho_",
            "ghu_",
            "ghs_",
            "ghr_",
            "sk_live_",
            "rk_test_",
            "gsk_",
        ),
        *("npm_", "dapi", "github_pat_", "glpat-", "xoxb-", "AIza", "ya29.", "pypi-AgE"),
        *("eyJabcdefghij.", "hooks.slack.com/services/", "-----BEGIN RSA PRIVATE KEY-----\n"),
    ],
)
def test_a_key_is_known_by_its_form_alone(start):
    assert "Zq81" not in without_secrets(f"cannot open /data/{start}{LONG}")


@pytest.mark.parametrize(
    "text",
    [
        "stack expects each tensor to be equal size, but got [3, 8] at entry 0",
        "https://host:8080/data/shard-{000..123}.tar?version=2",
        "tokenizer(text, pad_token='<pad>', eos_token='</s>', max_tokens=512)",
        "connect(user=user, password=password, token=self.token, auth=None)",
        "sorted(rows, key=len)",
        "{'token': 'because', 'author': 'Ada', 'key': 'image'}",
        "columns ['password', 'name']",
        "hf_dataset_to_iterable_dataset(task-specific-fine-tuning-data)",
        "{'__key__': 'n01440764_0000010026'}",
        "C:\\Users\\ada\\data\\0001.png",
    ],
)
def test_ordinary_text_stays(text):
    assert without_secrets(text) == text


def test_names_count_by_their_words():
    assert all(is_secret("x", name) for name in ["dataset.db['Password']", "apiKey", "AWS_SECRET"])
    assert not any(is_secret("x", name) for name in ["Secretary.name", "author", "passes", "key"])


def test_two_keys_stay_two_names_but_a_short_password_leaves_no_trace():
    assert encode_label(f"hf_{LONG}a") != encode_label(f"hf_{LONG}b")
    assert encode_label("ftp://ada:1234@host/a") == encode_label("ftp://ada:9999@host/a")
