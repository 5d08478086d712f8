import pytest

from gbnf.models.filenames import choose_model, choose_projector, parts_of

SPLIT = ["BF16/m-BF16-00001-of-00002.gguf", "BF16/m-BF16-00002-of-00002.gguf"]
FILES = ["README.md", "m-IQ4_XS.gguf", "m.q4_k_m.gguf", "m-UD-Q4_K_XL.gguf", "mmproj-F16.gguf", *SPLIT]


@pytest.mark.parametrize(
    ("quantization", "chosen"),
    [
        (None, "m.q4_k_m.gguf"),
        ("Q4_K_M", "m.q4_k_m.gguf"),
        ("Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        ("bf16", SPLIT[0]),
        ("F16", None),
        ("Q4_K", None),
        ("Q4_XS", None),
    ],
)
def test_a_quantization_is_matched_whole(quantization, chosen):
    assert choose_model(FILES, quantization) == chosen


@pytest.mark.parametrize("prefix", ["mtp", "dflash", "eagle3", "dspark"])
def test_a_draft_model_is_never_chosen(prefix):
    assert choose_model(["m-Q8_0.gguf", f"{prefix}-m-Q4_K_M.gguf"], None) == "m-Q8_0.gguf"


def test_the_parts_of_a_split_model():
    assert parts_of(SPLIT[0]) == SPLIT
    assert parts_of("m.gguf") == ["m.gguf"]


@pytest.mark.parametrize(
    ("model", "others", "projector"),
    [
        (SPLIT[0], " ".join(FILES), "mmproj-F16.gguf"),
        (
            "gemma-3-Q4_0.gguf",
            "gemma-3-Q8_0.gguf imatrix.gguf mmproj-model-f16.gguf",
            "mmproj-model-f16.gguf",
        ),
        ("a-Q4_0.gguf", "b-Q4_0.gguf mmproj-b-f16.gguf a.mmproj-Q8_0.gguf", "a.mmproj-Q8_0.gguf"),
        ("a-Q4_0.gguf", "b-Q4_0.gguf mmproj-b-f16.gguf", None),
        ("a-Q4_0.gguf", "b-Q4_0.gguf mmproj-f16.gguf", None),
        ("a-Q4_0.gguf", "mmproj-b-f16.gguf mmproj-c-f16.gguf", None),
        ("text/a-Q4_0.gguf", "mmproj-f16.gguf", None),
        ("mmproj-f16.gguf", "", None),
    ],
)
def test_a_projector_is_taken_only_where_no_other_model_could_own_it(model, others, projector):
    assert choose_projector(model, [model, *others.split()]) == projector
