// One model's workspace and its transitions. One request at a time syncs the image with the scene, so strokes that are
// made during a request are coalesced.
//
// A view is { model, scene, sceneId, samples, text, seed, guidance, scale, picture, drawn, need, byHand,
// needsResampling, isSceneKept }, a stored format. `drawn` is the ID of the scene that the image shows, `need` is the
// route that will sync it ("generate" or "edit"), and `byHand` is true if the user has edited the scene since the model
// sampled it. With `needsResampling`, that request ignores `samples`. `isSceneKept` follows a new prompt.

import { fetchJson } from "./api.js";
import { clamp } from "./boxes.js";
import { createId, createSeed } from "./random.js";
import { getSampledAttributes, readSamples, updateSamples } from "./samples.js";
import { createBlankScene, createSceneFromCanvas, isBlank, mergeScenes } from "./scene.js";
import { getMaxScale, getNativeSide } from "./sizes.js";

const MAX_UNDO_STEPS = 100;
const MAX_HISTORY_LENGTH = 100;
const VARIATION_COUNT = 4;
const DEFAULT_SCALE = 2; // a larger one exceeds most screens, and slows each stroke

export function createWorkspace({ name, example, example_text: text, info }) {
  const view = { model: name, scene: createSceneFromCanvas(example), sceneId: createId(), samples: {}, text, seed: 1 };
  const settings = { guidance: info.guidance, scale: Math.min(DEFAULT_SCALE, getMaxScale(info)) };
  return { view: { ...view, ...settings, picture: null, need: "generate" }, past: [], future: [], history: [] };
}

// Returns the synced view for a picture from the server. `view` is the one that was requested.
function createView({ canvas, ...picture }, view) {
  const [scene, sceneId] = [canvas ? createSceneFromCanvas(canvas) : view.scene, createId()];
  const samples = updateSamples(view.samples, scene.stamps, picture.things, view.needsResampling);
  const syncState = { sceneId, drawn: sceneId, need: "edit", needsResampling: false };
  return { ...view, ...syncState, scene, samples, picture: { ...picture, id: createId() } };
}

export class StudioStore {
  isSyncing = false;
  isGeneratingVariations = false;
  #epoch = 0; // responses to requests from an earlier epoch are discarded
  #pendingNotes = []; // displayed with the next response's

  // `workspace` is { view, past, future, history, draft }.
  constructor(model, workspace, { onChange, onMessage, waitForDragEnd }) {
    Object.assign(this, { model, workspace, onChange, onMessage, waitForDragEnd });
  }

  get view() {
    return this.workspace.view;
  }

  // Whether the image shows the current scene and prompt.
  get isSynced() {
    return this.view.drawn === this.view.sceneId;
  }

  // Updates the image with a local edit.
  editScene(scene) {
    this.#pushView({ scene, sceneId: createId(), byHand: true });
  }

  // Regenerates the whole image. Instances keep their attributes, unless `changes` has `needsResampling`.
  regenerate(changes, notes = []) {
    this.#replaceView({ need: "generate", ...changes, sceneId: createId() }, notes);
  }

  // A scene that the user edited is kept. A scene that the model sampled is resampled for a new prompt.
  submitPrompt(text, forceNewScene) {
    const { scene, byHand, need } = this.view;
    const isNewText = text !== this.view.text;
    const isRepeat = !isNewText && this.isSynced;
    const changes = { text, seed: isRepeat ? createSeed() : this.view.seed, needsResampling: true };
    if (forceNewScene || !(byHand || isRepeat)) {
      this.regenerate({ ...changes, scene: createBlankScene(scene.paint), byHand: false });
    } else if (isNewText) {
      this.regenerate({ ...changes, need, isSceneKept: !isBlank(scene) }); // an edit keeps what suits the prompt
    } else if (isRepeat) this.regenerate(changes);
    else this.syncImage(); // retries a failed request
  }

  clearCanvas() {
    const sceneId = createId();
    const scene = createBlankScene(this.view.scene.paint);
    this.#replaceView({ scene, picture: null, sceneId, drawn: sceneId, byHand: false });
  }

  // Switches to a synced view, such as one from the history.
  loadView(view) {
    this.#replaceView({ ...view, needsResampling: false, isSceneKept: false });
  }

  openPicture(picture) {
    const { text, guidance, canvas } = picture;
    const seed = Number.isSafeInteger(Number(picture.seed)) ? Number(picture.seed) : this.view.seed;
    const ratio = Math.max(picture.width, picture.height) / getNativeSide(this.model.info, picture);
    const settings = { text, seed, guidance, scale: clamp(Math.round(ratio), 1, getMaxScale(this.model.info)) };
    const view = createView(picture, { ...this.view, ...settings, samples: readSamples(canvas), byHand: true });
    this.#addToHistory(view);
    this.loadView(view);
  }

  undo() {
    this.#moveView(this.workspace.past, this.workspace.future);
  }

  redo() {
    this.#moveView(this.workspace.future, this.workspace.past);
  }

  // Adds the variations to the history, and returns their count.
  async generateVariations() {
    const view = { ...this.view, seed: createSeed(), needsResampling: true };
    this.isGeneratingVariations = true;
    this.onChange();
    try {
      const { pictures, notes } = await fetchJson("generate", { ...this.#buildRequest(view), count: VARIATION_COUNT });
      for (const picture of pictures) this.#addToHistory(createView(picture, { ...view, seed: Number(picture.seed) }));
      this.onMessage(notes.join("; ") || "Choose one of the new images below.");
      return pictures.length;
    } finally {
      this.isGeneratingVariations = false;
      this.onChange();
    }
  }

  async syncImage() {
    if (this.isSyncing) return this.onChange();
    this.isSyncing = true;
    try {
      while (!this.isSynced) {
        const pendingRequest = this.#requestImage(); // send the request before rendering
        this.onChange();
        await pendingRequest;
      }
    } catch (error) {
      this.onMessage(error);
    }
    this.isSyncing = false;
    this.onChange();
  }

  async #requestImage() {
    const [requestedView, epoch] = [this.view, this.#epoch];
    const { size, ...request } = this.#buildRequest(requestedView);
    const isEdit = requestedView.picture && requestedView.need === "edit" && !isBlank(requestedView.scene);
    let response;
    try {
      response = await (isEdit
        ? fetchJson("edit", { ...request, picture: requestedView.picture.png })
        : fetchJson("generate", { ...request, size }));
    } catch (error) {
      if (epoch === this.#epoch) throw error;
      return;
    }
    if (response.pictures[0].canvas) await this.waitForDragEnd(); // a new scene would cancel the stroke
    if (epoch !== this.#epoch) return;
    this.#applyResponse(requestedView, createView(response.pictures[0], requestedView));
    this.onMessage([...new Set([...this.#pendingNotes.splice(0), ...response.notes])].join("; "));
  }

  // Replaces `requested` with `generated`, and rebases the undo steps that the user made during the request.
  #applyResponse(requested, generated) {
    const { picture, samples, drawn, need, needsResampling } = generated;
    const views = [...this.workspace.past, this.view];
    const requestIndex = views.lastIndexOf(requested);
    this.workspace.past = views.map((view, index) => {
      if (index <= requestIndex) return view === requested ? generated : view;
      const scene = mergeScenes(requested.scene, generated.scene, view.scene);
      return { ...view, scene, picture, samples, drawn, need, needsResampling };
    });
    this.workspace.view = this.workspace.past.pop();
    this.#addToHistory(generated);
  }

  #buildRequest({ model, scene, samples, needsResampling, text, seed, guidance, scale }) {
    const stamps = scene.stamps.map((stamp) => ({
      ...stamp,
      sampled: needsResampling ? {} : getSampledAttributes(stamp, samples),
    }));
    const size = scale * getNativeSide(this.model.info, scene.paint);
    return { model, text, seed, guidance, size, canvas: { paint: scene.paint, stamps } };
  }

  #addToHistory(view) {
    this.workspace.history = [view, ...this.workspace.history].slice(0, MAX_HISTORY_LENGTH);
  }

  #startEpoch(notes = []) {
    this.#epoch += 1;
    this.#pendingNotes = notes;
    this.onMessage("");
  }

  #replaceView(changes, notes) {
    this.#startEpoch(notes);
    this.#pushView(changes);
  }

  #pushView(changes) {
    this.workspace.past = [...this.workspace.past, this.view].slice(-MAX_UNDO_STEPS);
    this.workspace.future = [];
    this.workspace.view = { ...this.view, isSceneKept: false, ...changes };
    this.syncImage();
  }

  #moveView(from, to) {
    if (!from.length) return;
    this.#startEpoch();
    to.push(this.view);
    this.workspace.view = from.pop();
    this.syncImage();
  }
}
