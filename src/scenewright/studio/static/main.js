// The studio's entry point: connects the components and renders the state.

import { fetchJson, toDataUrl } from "./api.js";
import { BookDialog } from "./book.js";
import { CanvasEditor } from "./canvas-tools.js";
import { catchErrors, getElement, ignoreDoubleClick, setAlertVisible, showMessage } from "./dom.js";
import { setUpFiles } from "./files.js";
import { renderHistory, revealNewestItems } from "./history.js";
import { renderInspector } from "./inspector.js";
import { Palette } from "./palette.js";
import { renderSettings, setUpSettings } from "./settings.js";
import { openStorage } from "./storage.js";
import { Workspaces } from "./workspaces.js";

const TOOL_KEYS = { b: "brush", f: "fill", e: "eraser", s: "stamp", v: "move" };

const setStatus = (message) => showMessage(getElement("message"), message);
const [options, { state, saveState }] = await Promise.all([
  fetchJson("options"),
  openStorage(() => getElement("other-tab").showModal()),
]);
const workspaces = new Workspaces(state, {
  onChange: render,
  onMessage: setStatus,
  waitForDragEnd: () => editor.waitForDragEnd(),
});
const editor = new CanvasEditor(getElement("canvas"), {
  onChange: (scene) => workspaces.store.editScene(scene),
  onSelect: () => renderInspector(editor, workspaces.store.model),
});
const palette = new Palette((entry) => {
  Object.assign(editor, { label: entry.label, attributes: entry.look ?? {} });
  selectTool(entry.thing ? "stamp" : editor.tool === "fill" ? "fill" : "brush");
});
const bookDialog = new BookDialog(state, options.papers, render);
let renderedView = {};

// Returns whether the state was saved. If not, an alert stays until a later save succeeds.
async function saveOrAlert() {
  const error = await saveState().then(
    () => null,
    (cause) => cause,
  );
  const isFull = error?.name === "QuotaExceededError";
  if (error) getElement("storage-cause").textContent = isFull ? "the browser's storage is full" : error.message;
  getElement("clear-history").hidden = !isFull;
  setAlertVisible("storage-alert", Boolean(error));
  return !error;
}

function getToolInput(tool) {
  return document.querySelector(`[name=tool][value=${tool}]`);
}

function selectTool(tool) {
  if (getToolInput(tool).disabled) return;
  editor.tool = getElement("canvas").dataset.tool = tool;
  getToolInput(tool).checked = true;
  editor.selectStamp(tool === "move" ? editor.selectedStamp : undefined);
}

function renderModel({ classes, kinds, info }) {
  const { label } = classes.find(({ name }) => name === "grass") ?? classes[0];
  const hasThings = classes.some(({ thing }) => thing);
  Object.assign(editor, { classes: new Map(classes.map((entry) => [entry.label, entry])), label, attributes: {} });
  palette.setEntries(classes, kinds, label);
  for (const tool of ["stamp", "move"]) getToolInput(tool).disabled = !hasThings;
  selectTool(hasThings ? "move" : "brush");
  getElement("words").textContent = info.words === "any" ? "Any prompt." : info.words.join(", ");
}

function render() {
  const { store } = workspaces;
  const { view, workspace } = store;
  if (view.model !== renderedView.model) {
    renderModel(store.model);
    getElement("text").value = workspace.draft?.over === view.text ? workspace.draft.text : view.text;
  } else if (view.text !== renderedView.text) {
    getElement("text").value = view.text;
    workspace.draft = undefined;
  }
  if (view.picture && view.picture !== renderedView.picture) {
    Object.assign(getElement("picture"), { src: toDataUrl(view.picture), alt: view.text || "The picture" });
  }
  getElement("picture").hidden = !view.picture;
  document.body.style.setProperty("--aspect-ratio", view.scene.paint.width / view.scene.paint.height);
  editor.setScene(view.scene, view.samples);
  renderInspector(editor, store.model);
  renderSettings(store, options.models, bookDialog.paperSize);
  renderHistory(store);
  getElement("busy").textContent = store.isSyncing || store.isGeneratingVariations ? "Generating…" : "";
  getElement("kept-scene").hidden = !view.isSceneKept;
  getElement("undo").disabled = !workspace.past.length;
  getElement("redo").disabled = !workspace.future.length;
  getElement("save-picture").disabled = !view.picture;
  getElement("variations").disabled = !view.picture || store.isGeneratingVariations;
  getElement("add-page").disabled = !view.picture || !store.isSynced;
  renderedView = view;
  saveOrAlert();
}

function submitPrompt(forceNewScene) {
  workspaces.store.submitPrompt(getElement("text").value, forceNewScene);
}

function setBrushSize(percent) {
  getElement("brush-size").value = percent;
  editor.brushSize = getElement("brush-size").valueAsNumber / 100;
  editor.render();
}

function handleShortcut(event) {
  const key = event.key.toLowerCase();
  const isTyping = event.target.matches("textarea, input:not([type=radio], [type=range])");
  if (isTyping || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.ctrlKey || event.metaKey) {
    if (key === "y" || (key === "z" && event.shiftKey)) workspaces.store.redo();
    else if (key === "z") workspaces.store.undo();
    else return;
  } else if (event.target.matches("select")) return;
  else if (key in TOOL_KEYS) selectTool(TOOL_KEYS[key]);
  else if (key === "[" || key === "]") setBrushSize(100 * editor.brushSize + (key === "[" ? -2 : 2));
  else if (key === "/" || key === "t") getElement(key === "/" ? "search" : "text").select();
  else if (key === "?") getElement("keys").showModal();
  else return;
  event.preventDefault();
}

async function addPage() {
  const pageNumber = bookDialog.addPage(workspaces.store.view.picture);
  if (!(await saveOrAlert())) throw new Error(`Page ${pageNumber} is not saved. Export the book before you leave.`);
  setStatus(`Added as page ${pageNumber}.`);
}

async function generateVariations() {
  const { store } = workspaces;
  const count = await store.generateVariations();
  if (store === workspaces.store) revealNewestItems(count);
}

await workspaces
  .selectModel(options.models.includes(state.model) ? state.model : options.models[0])
  .catch(async (error) => {
    await workspaces.selectModel(options.models[0]);
    setStatus(error);
  });

getElement("prompt").onsubmit = (event) => {
  event.preventDefault();
  submitPrompt(false);
};
getElement("text").onkeydown = (event) => {
  if (event.key !== "Enter" || !event.shiftKey) return;
  event.preventDefault();
  submitPrompt(true);
};
getElement("text").oninput = ({ target }) => {
  workspaces.store.workspace.draft = { over: workspaces.store.view.text, text: target.value };
  saveOrAlert();
};
for (const id of ["new-scene", "replace-scene"]) getElement(id).onclick = () => submitPrompt(true);
getElement("tools").onchange = ({ target }) => selectTool(target.value);
getElement("brush-size").oninput = ({ target }) => setBrushSize(target.value);
getElement("undo").onclick = () => workspaces.store.undo();
getElement("redo").onclick = () => workspaces.store.redo();
getElement("variations").onclick = ignoreDoubleClick(catchErrors(generateVariations));
getElement("add-page").onclick = ignoreDoubleClick(catchErrors(addPage));
getElement("clear-history").onclick = catchErrors(async () => {
  workspaces.clearHistory();
  await saveState(true).finally(render);
});
getElement("other-tab").onclose = () => location.reload();
getElement("show-keys").onclick = () => getElement("keys").showModal();
document.addEventListener("keydown", handleShortcut);
setUpSettings(workspaces);
setUpFiles(workspaces);
