// The File menu.

import { downloadFile, fetchJson, readAsBase64, sendRequest, toDataUrl } from "./api.js";
import { catchErrors, getElement, showMessage } from "./dom.js";
import { createSceneFromCanvas, resizeScene } from "./scene.js";
import { getNativeSize } from "./sizes.js";

// The server detects whether `file` is a scene or an image, and which model can read it.
async function openFile(workspaces, file) {
  const previousName = workspaces.store.model.name;
  showMessage(getElement("message"), `Opening ${file.name}…`);
  const request = { model: previousName, name: file.name, content: await readAsBase64(file) };
  const { model, canvas, pictures, notes } = await fetchJson("open", request);
  const store = await workspaces.selectModel(model);
  if (canvas) {
    const scene = resizeScene(createSceneFromCanvas(canvas), ...getNativeSize(store.model.info, canvas.paint));
    store.regenerate({ scene, text: getElement("text").value, byHand: true, needsResampling: true }, notes);
  } else {
    store.openPicture(pictures[0]);
    store.onMessage([...(model === previousName ? [] : [`Opened with the ${model} model.`]), ...notes].join(" "));
  }
}

export function setUpFiles(workspaces) {
  const fileInput = getElement("chooser");
  const getView = () => workspaces.store.view;
  fileInput.onchange = catchErrors(() => fileInput.files[0] && openFile(workspaces, fileInput.files[0]));
  getElement("open").onclick = () => Object.assign(fileInput, { value: "" }).click();
  getElement("clear").onclick = () => workspaces.store.clearCanvas();
  getElement("save-picture").onclick = () => downloadFile(toDataUrl(getView().picture), getView().text, ".png");
  getElement("save-scene").onclick = catchErrors(async () => {
    const { model, scene, text } = getView();
    downloadFile(await (await sendRequest("scene", { model, canvas: scene })).blob(), text, "-scene.png");
  });
  for (const button of getElement("files").querySelectorAll("[name=palette]")) {
    button.onclick = catchErrors(async () => {
      const query = { model: getView().model, format: button.value };
      const response = await sendRequest(`palette?${new URLSearchParams(query)}`);
      downloadFile(await response.blob(), query.model, `-palette.${query.format}`);
    });
  }
  getElement("files").onclick = () => getElement("files").hidePopover();
}
