import shutil

from playwright.sync_api import expect

from tests.server import Server
from tests.ui.audit import audit


def test_a_model_field_offers_the_models_on_this_machine(page, tiny_model, tmp_path):
    (tmp_path / "llama").mkdir()
    model = str(shutil.copy(tiny_model, tmp_path / "llama" / "<b>tiny, small.gguf"))
    with Server(tmp_path / "home", environment={"LLAMA_CACHE": str(tmp_path / "llama")}) as server:
        page.goto(f"{server.url}/?tab=experiment")
        shared = page.locator('#tab-experiment .shared [data-name="model"]')
        shared.locator("select").select_option(label="<b>tiny, small.gguf (f32, 1.45 MB)")
        expect(shared.locator("input")).to_have_value(model)
        page.get_by_label("Add an axis").select_option("model")
        axis = page.locator('[data-axis="model"]')
        axis.locator("input").fill("gpt2")
        axis.locator("select").select_option(model)
        expect(axis.locator("input")).to_have_value(f'gpt2, "{model}"')
        audit(page)
        page.reload()
        expect(shared.locator("input")).to_have_value(model)
        page.close()
