import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from densa.reporting import plots
from densa.reporting.style import literal


@pytest.fixture
def ax():
    return Figure().subplots()


def first_row(effects):
    return effects[effects["row"] == effects["row"].iloc[0]]


@pytest.mark.filterwarnings("ignore:Glyph .* missing", "ignore:Matplotlib currently does not support")
@pytest.mark.parametrize(
    ("plot", "part"),
    [
        (plots.class_balance, "per_class"),
        (plots.precision_and_recall, "per_class"),
        (plots.confusion_matrix, "confusion"),
        (plots.roc_curves, "roc"),
        (plots.importance, "importance"),
        (plots.attribution, "attributions"),
        (plots.weights, "weights"),
    ],
)
def test_labels_that_look_like_mathematics_are_drawn_as_text(awkward, ax, plot, part):
    assert plot(getattr(awkward.report, part), ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.has_data()


def test_bars_and_points_are_the_frames_own_numbers(table, regression):
    axes = Figure().subplots(4)
    plots.importance(table.report.importance, axes[0])
    assert [bar.get_width() for bar in axes[0].patches] == table.report.importance["importance"].tolist()
    plots.slice_errors(table.report.slices, axes[1])
    assert axes[1].get_yticklabels()[0].get_text() == "region = north"
    predicted = regression.model.predict(regression.X)
    plots.predicted_against_true(regression.report.predictions, axes[2])
    np.testing.assert_allclose(axes[2].collections[0].get_offsets().T, [regression.y, predicted])
    plots.residuals(regression.report.predictions, axes[3])
    np.testing.assert_allclose(axes[3].collections[0].get_offsets().T, [predicted, regression.y - predicted])


def test_curves_are_the_history(table, ax):
    history = table.model.history_
    training, validation = plots.loss_curves(history, ax).lines[:2]
    np.testing.assert_array_equal(
        [training.get_ydata(), validation.get_ydata()], [history["loss"], history["val_loss"]]
    )


def test_a_pictures_effects_lie_over_it(images, ax):
    effects = first_row(images.report.attributions)
    top = effects.loc[effects["effect"].abs().idxmax()]
    drawn = plots.attribution(effects, ax, picture=images.X[top["row"]]).images[0].get_array().astype(int)
    red, _, blue = drawn[top["top"], top["left"]]
    assert drawn.shape == (8, 8, 3)
    assert (red > blue) == (top["effect"] > 0)


def test_a_long_sweep_names_its_ten_best_and_averages_its_steps():
    steps = np.arange(1, 4_001)
    histories = [
        {"batch_step": steps, "batch_loss": 1 / steps, "val_score": np.array([0.1, run / 20])} for run in range(2, 16)
    ]
    losses, scores = plots.sweep_curves([f"_run {run}" for run in range(14)], histories)
    pyplot.close(losses.figure)
    assert [text.get_text() for text in scores.get_legend().texts] == [f"_run {run}" for run in range(4, 14)]
    assert len(scores.lines) == 14
    assert losses.lines[0].get_ydata()[0] == pytest.approx(np.mean(1 / steps[:20]))


def test_a_long_label_keeps_both_ends():
    assert literal("customer satisfaction level 12", 16) == "customer s…el 12"
    assert literal("非常に満足している第一", 12) == "非常に…第一"
