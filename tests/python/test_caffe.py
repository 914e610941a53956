"""Caffe's files: their formats, training files, weights, errors, and real models."""

import re
import subprocess

import numpy as np
import pytest
from caffe_support import assert_close, blob, field, import_opencv, inputs, layer, normal, opencv, save, varint
from cli_support import call, refuse, run, save_array, succeed
from PIL import Image

import burnish

X = normal(3, 3, 4, 4)
KERNEL, BIAS = normal(2, 3, 1, 1), normal(2)
WEIGHTS = {"conv": [KERNEL, BIAS]}
EXPECTED = np.einsum("nchw,kc->nkhw", X, KERNEL[..., 0, 0]) + BIAS[:, None, None]
CONV = layer("Convolution", "convolution_param { num_output: 2 kernel_size: 1 }", name="conv")
INPUT = inputs(x=(10, 3, 4, 4))
NET = INPUT + CONV


def build(folder, text, weights=WEIGHTS, **options):
    prototxt, caffemodel = save(folder, text, weights)
    return burnish.build(prototxt, weights=caffemodel, device="cpu", **options)


def test_declared_batch_is_only_a_hint(tmp_path):
    engine = build(tmp_path, NET)
    assert [each.name for each in engine.outputs] == ["y"]
    for batch in (1, 3):
        assert_close(engine(X[:batch]), EXPECTED[:batch])


@pytest.mark.parametrize(
    "text",
    [
        NET.replace("\n", "\r\n"),
        ("# a comment\n" + NET).replace("\n", "\r"),
        "\ufeff" + NET,
        "\n\n" + NET.replace(" ", "\t\n\n").rstrip(),
        "# réseau {\n" + NET.replace("\n", ' # "a" }\n'),
        NET.replace('"', "'").replace("_param {", "_param: {"),
        'input: "x" input_dim: 10 input_dim: 3 input_dim: 4 input_dim: 4\n' + CONV,
        layer("Input", "input_param { shape { dim: [10, 3, 4, 4] } }", "", "x") + CONV,
        NET.replace("kernel_size", 'weight_filler { type: "new" gain: 2 } engine: CUDNN kernel_size'),
        NET.replace("layer {", "layers { blobs_lr: 1").replace('"Convolution"', "CONVOLUTION"),
    ],
    ids=["crlf", "cr", "bom", "blank", "comments", "quotes", "input_dim", "input_layer", "training_settings", "v1"],
)
def test_forms_of_a_prototxt(text, tmp_path):
    assert_close(build(tmp_path, text)(X), EXPECTED)


@pytest.mark.parametrize("name", ["NET.PROTOTXT", "net.prototxt.txt"])
def test_names_of_a_prototxt(name, tmp_path):
    prototxt, weights = save(tmp_path, NET, WEIGHTS)
    assert_close(burnish.build(prototxt.rename(tmp_path / name), weights=weights, device="cpu")(X), EXPECTED)


def test_forms_of_weights(tmp_path):
    def padded(values):
        shape = (1,) * (4 - values.ndim) + values.shape
        return b"".join(varint(i << 3) + varint(n) for i, n in enumerate(shape, 1)) + field(5, values.tobytes())

    v1 = field(2, field(4, b"conv") + field(6, padded(KERNEL)) + field(6, padded(BIAS)))
    v0 = field(2, field(1, field(1, b"conv") + field(50, padded(KERNEL)) + field(50, padded(BIAS))))
    prototxt, _ = save(tmp_path, NET)
    for stored in (v1, v0):
        (tmp_path / "old.caffemodel").write_bytes(stored)
        assert_close(burnish.build(prototxt, weights=tmp_path / "old.caffemodel", device="cpu")(X), EXPECTED)

    shape = field(7, field(1, varint(2)))
    doubles = shape + field(8, BIAS.astype("<f8").tobytes())
    halves = shape + varint(10 << 3) + varint(2) + field(12, BIAS.astype("<f2").tobytes())
    assert_close(build(tmp_path, NET, {"conv": [KERNEL, doubles]})(X), EXPECTED)
    assert_close(build(tmp_path, NET, {"conv": [KERNEL, halves]})(X), EXPECTED, 1e-3)


def test_shared_weights(tmp_path):
    first = CONV.replace("convolution_param", 'param { name: "w" } param { name: "b" } convolution_param')
    for found in build(tmp_path, INPUT + first + first.replace('"conv"', '"twin"').replace('"y"', '"z"'))(X):
        assert_close(found, EXPECTED)


def test_outputs_are_named_by_their_blobs(tmp_path):
    text = NET + layer("ReLU", "", "y", "y", "relu") + layer("Novel", "novel_param { size: 2 }", "y", "z")
    assert_close(build(tmp_path, text, outputs=["y"])(X), EXPECTED.clip(0))
    with pytest.raises(burnish.Error, match=r"'conv' is a layer, .* its top is 'y'"):
        build(tmp_path, text, outputs=["conv"])


def after(kind, settings="", bottoms="y", tops="z"):
    return NET + layer(kind, settings, bottoms, tops)


@pytest.mark.parametrize(
    ("text", "weights", "message"),
    [
        (after("Novel") + layer("Other", "", "z", "w"), WEIGHTS, r"(?s):3: Novel layer 'z'.*:4: Other layer 'w'"),
        (after("ReLU", "\n\nrelu_param { cap: 6 }"), WEIGHTS, r":5: ReLU layer 'z': the field 'cap' is not understood"),
        ("depth: 3\n" + NET, WEIGHTS, r":1: the field 'depth'"),
        (after("Pooling", "pooling_param { pool: MEDIAN }"), WEIGHTS, r":3: .*MEDIAN"),
        (after("Pooling"), WEIGHTS, r":3: Pooling layer 'z': its kernel_size must be given"),
        (after("Pooling", "pooling_param { kernel_size: 1 stride: 2 }"), WEIGHTS, r":3: .*wholly outside"),
        (after("Pooling", "pooling_param { kernel_size: 2 }", tops="z mask"), WEIGHTS, r"top 1 \('mask'\)"),
        (after("ReLU", bottoms="w"), WEIGHTS, r":3: ReLU layer 'z': its bottom 'w' is not made"),
        (after("ReLU", bottoms="x y"), WEIGHTS, r"it has 2 bottoms, but takes 1"),
        (after("ReLU", bottoms="x", tops="y"), WEIGHTS, r"its top 'y' is made by an earlier layer too"),
        (after("Eltwise", bottoms="x y"), WEIGHTS, r"must have one shape"),
        (NET + "layer {\n", WEIGHTS, r"net.prototxt:4: "),
        (NET + "x {" * 1000, WEIGHTS, r":3: .*too deep"),
        ("", WEIGHTS, r"has no layers"),
        ('net: "train.prototxt"\nbase_lr: 0.1', WEIGHTS, r"describes a solver"),
        (NET, {"other": [KERNEL]}, r":2: Convolution layer 'conv': .*net.caffemodel' has no weights"),
        (NET, {"conv": [KERNEL]}, r":2: .*needs blob 1"),
        (NET, {"conv": [KERNEL, BIAS, BIAS]}, r":2: .*takes 2 blob\(s\), but 3"),
        (NET, {"conv": [normal(5, 3, 1, 1), BIAS]}, r":2: .*2x3x1x1 \(6 values\).*5x3x1x1 \(15 values\)"),
        (NET, {"conv": [normal(3, 2, 1, 1), BIAS]}, r":2: .*must be 2x3x1x1"),
        (NET, {"conv": [blob(KERNEL) + field(5, bytes(4)), BIAS]}, r"layer 'conv': .*holds 7 values"),
        (NET, None, r"holds no weights, and layer 'conv' needs some"),
    ],
    ids=lambda value: "",
)
def test_errors_name_their_cause(text, weights, message, tmp_path):
    with pytest.raises(burnish.Error, match=message):
        build(tmp_path, text, weights)


def test_files_that_are_not_weights(tmp_path):
    prototxt, weights = save(tmp_path, NET, WEIGHTS)
    assert "give the .prototxt" in refuse("bench", weights)
    whole = weights.read_bytes()
    for content, cause in [(whole[:-5], "cut short"), (b"", "empty"), (b"\x89HDF\r\n", "HDF5")]:
        weights.write_bytes(content)
        assert cause in refuse("bench", prototxt, "--weights", weights)


@pytest.mark.parametrize("command", ["bench", "profile", "inspect"])
def test_measuring_gives_each_warning_once(command, tmp_path):
    prototxt, _ = save(tmp_path, after("BatchNorm", "batch_norm_param { use_global_stats: false }"))
    result = call(command, prototxt, "--device", "cpu")
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("random ones") == result.stderr.count("use_global_stats") == 1


def test_only_measuring_goes_without_weights(tmp_path):
    prototxt, _ = save(tmp_path, NET)
    assert "--weights" in refuse("build", prototxt, "-o", tmp_path / "net.engine")
    assert "--weights" in refuse("run", prototxt, "--input", save_array(tmp_path / "x.npy", X))


def training_file(transform):
    return (
        layer("Data", "include { phase: TRAIN } transform_param { scale: 9 }", "", "x label", "train")
        + layer("Data", f'include {{ phase: TEST }} data_param {{ source: "db" }} {transform}', "", "x label", "test")
        + CONV
        + layer("Power", "power_param { scale: 2 } exclude { phase: TEST }", "y", "y", "noise")
        + layer("Flatten", "", "label", "flat")
        + layer("Accuracy", "accuracy_param { top_k: 5 }", "y flat", "accuracy")
        + layer("SoftmaxWithLoss", "", "y label", "loss")
    )


def test_training_file_asks_for_a_shape_and_says_what_it_drops(tmp_path):
    prototxt, weights = save(tmp_path, training_file(""), WEIGHTS)
    arguments = ["build", prototxt, "--weights", weights, "-o", tmp_path / "net.engine"]
    assert "--shape x=" in refuse(*arguments)
    said = call(*arguments, "--shape", "x=3x3x4x4").stderr
    assert all(f"'{name}'" in said for name in ["train", "test", "noise", "flat", "accuracy", "loss"])
    assert_close(run(tmp_path / "net.engine", "--input", save_array(tmp_path / "x.npy", X))["y"], EXPECTED)


PHOTO = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
MEAN = np.array([100, 110, 120], np.float32)[:, None, None]


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "photo.png")
    (tmp_path / "mean.binaryproto").write_bytes(blob([MEAN + np.tile([-3, 3], (6, 3))]))
    return tmp_path / "photo.png"


def convolved(pixels):
    return np.einsum("chw,kc->khw", pixels, KERNEL[..., 0, 0])[None] + BIAS[:, None, None]


@pytest.mark.parametrize(
    "mean", ['mean_file: "data/mean.binaryproto"', "mean_value: [100, 110, 120] resize_param { height: 6 width: 6 }"]
)
def test_transform_becomes_the_stored_recipe(mean, photo, tmp_path):
    text = training_file(f"transform_param {{ scale: 0.25 crop_size: 4 mirror: false {mean} }}")
    prototxt, weights = save(tmp_path, text, WEIGHTS)
    succeed("build", prototxt, "--weights", weights, "-o", tmp_path / "net.engine")
    expected = convolved((PHOTO[1:5, 1:5, ::-1].transpose(2, 0, 1) - MEAN) / 4)
    assert_close(run(tmp_path / "net.engine", "--input", photo)["y"], expected)


@pytest.mark.parametrize(("setting", "cause"), [('mean_file: "gone.binaryproto"', "gone"), ("gamma: 2", "'gamma'")])
def test_no_recipe_is_better_than_part_of_one(setting, cause, photo, tmp_path):
    prototxt, weights = save(tmp_path, training_file(f"transform_param {{ crop_size: 4 {setting} }}"), WEIGHTS)
    result = call("run", prototxt, "--weights", weights, "--input", photo)
    assert result.returncode == 2
    assert cause in result.stderr


def test_mean_from_a_binaryproto(photo, tmp_path):
    prototxt, weights = save(tmp_path, inputs(x=(10, 3, 6, 6)) + CONV, WEIGHTS)
    recipe = ["--preprocess", "caffe", "--mean", tmp_path / "mean.binaryproto"]
    found = run(prototxt, "--weights", weights, "--input", photo, *recipe)["y"]
    assert_close(found, convolved(PHOTO[..., ::-1].transpose(2, 0, 1) - MEAN))


def check_example(folder, text, weights, size):
    """Runs examples/cpp/classify_caffe.cpp on a JPEG, and compares its five classes with OpenCV's."""
    cv2 = import_opencv()
    paths = save(folder, text, weights)
    coarse = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    Image.fromarray(coarse).resize((400, 300), Image.BICUBIC).save(folder / "photo.jpg")
    printed = subprocess.run(
        ["classify_caffe", *paths, folder / "photo.jpg"], capture_output=True, text=True, check=True
    ).stdout

    data = cv2.dnn.blobFromImage(cv2.imread(str(folder / "photo.jpg")), 1, (size, size), (104, 117, 123))
    expected = opencv(*paths, {"data": data}, ["prob"])[0][0]
    assert 0.25 < expected.max() < 0.95
    found = {int(index): float(value) for index, value in re.findall(r"class (\d): (\S+)", printed)}
    # The two resize to 8 bits with different rounding, and a GPU computes in FP16.
    np.testing.assert_allclose([found[index] for index in range(5)], expected, atol=5e-3)
    timed = " ".join(re.findall(r"us  (.*)", printed)).split()
    assert set(weights) <= set(timed)


def test_example(tmp_path):
    text = (
        inputs(data=(10, 3, 32, 32))
        + layer("Convolution", "convolution_param { num_output: 4 kernel_size: 3 }", "data", "conv")
        + layer("InnerProduct", "inner_product_param { num_output: 5 }", "conv", "fc")
        + layer("Softmax", "", "fc", "prob")
        + layer("TanH", "", "prob", "unwanted")
    )
    random = np.random.default_rng(2)
    weights = {
        "conv": [random.normal(0, 0.003, (4, 3, 3, 3)), np.zeros(4)],
        "fc": [random.normal(0, 0.02, (5, 3600)), np.zeros(5)],
    }
    check_example(tmp_path, text, weights, 32)


@pytest.fixture(scope="session")
def models(shared):
    return shared / "models" / "caffe"


def test_example_on_vgg16_places365(models, tmp_path):
    text = (models / "prototxt" / "deploy_vgg16_places365.prototxt").read_text()
    text = text.replace("input_dim: 224", "input_dim: 256").replace("num_output: 365", "num_output: 5")
    random, weights, terms = np.random.default_rng(0), {}, 3
    for name, size in re.findall(r'name: "((?:conv|fc)\w+)".*?num_output: (\d+)', text, re.DOTALL):
        shape = (int(size), terms, 3, 3) if "conv" in name else (int(size), terms * (64 if name == "fc6" else 1))
        limit = np.sqrt(6 / np.prod(shape[1:])) / (100 if name == "conv1_1" else 1)
        weights[name] = [(random.random(shape, np.float32) - 0.5) * np.float32(2 * limit), np.zeros(shape[0])]
        terms = shape[0]
    check_example(tmp_path, text, weights, 256)


def prototxts(folder):
    found = sorted(folder.glob("*.prototxt"))
    assert found, folder
    return found


def weights_beside(prototxt):
    return prototxt.with_suffix(".caffemodel") if prototxt.with_suffix(".caffemodel").exists() else None


def test_layer_files_match_their_outputs(models):
    for prototxt in prototxts(models / "layers"):
        own = prototxt.with_suffix(".input.npy")
        x = np.load(own if own.exists() else prototxt.with_name("blob.npy"))
        engine = burnish.build(prototxt, weights=weights_beside(prototxt), device="cpu")
        found, expected = engine(x), np.load(prototxt.with_suffix(".npy"))
        # This one file has its leading axes merged.
        assert_close(found.reshape(-1, 2) if prototxt.stem == "layer_inner_product" else found, expected)


@pytest.mark.parametrize(
    ("name", "shape", "layers"),
    [
        ("hyperlpr_segmentation", (2, 1, 22, 22), None),
        ("mtcnn_det1", (2, 3, 31, 44), ["conv4-2", "prob1"]),
        ("v1_lenet_mnist", (3, 1, 28, 28), None),
        ("wechat_qr_sr", (1, 1, 224, 224), None),
    ],
)
def test_trained_models_match_opencv(name, shape, layers, models):
    paths = models / "trained" / f"{name}.prototxt", models / "trained" / f"{name}.caffemodel"
    x = np.random.default_rng(0).random(shape, np.float32)
    engine = burnish.build(paths[0], weights=paths[1], device="cpu", shapes={"data": shape})
    expected = opencv(*paths, {"data": x}, layers)
    for found, wanted in zip(engine.run({"data": x}).values(), expected if layers else [expected], strict=True):
        assert_close(found, wanted)


def test_trained_detector_finds_a_qr_code(models):
    cv2 = import_opencv()
    paths = models / "trained" / "wechat_qr_detect.prototxt", models / "trained" / "wechat_qr_detect.caffemodel"
    code = cv2.QRCodeEncoder.create().encode("burnish")
    x = np.ones((2, 1, 384, 384), np.float32)
    x[1, 0, 60:210, 120:270] = cv2.resize(code, (150, 150), interpolation=cv2.INTER_NEAREST) / 255
    found = burnish.build(paths[0], weights=paths[1], device="cpu")(x)
    assert found[0, 0, :, 2].max() > 0.9
    assert_close(found, opencv(*paths, {"data": x}), 1e-4)


@pytest.mark.slow
def test_every_prototxt_runs_on_random_weights(models):
    for prototxt in prototxts(models / "prototxt"):
        shape = ["--shape", "data=1x1x28x28"] if prototxt.stem == "bvlc_lenet_train_test" else []
        succeed("bench", prototxt, *shape, "--iterations", 1, "--warmup", 0)
