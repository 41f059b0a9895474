// Switches between models. Each has its own store, and is fetched when it is first selected.

import { fetchJson } from "./api.js";
import { createWorkspace, StudioStore } from "./state.js";

export class Workspaces {
  store = null; // the selected model's
  #stores = new Map();
  #requestedName = null;

  // `callbacks` are those of `StudioStore`.
  constructor(state, callbacks) {
    Object.assign(this, { state, callbacks });
  }

  // Returns the store of the model `name`, which is displayed unless another has been selected meanwhile.
  async selectModel(name) {
    this.#requestedName = name;
    if (!this.#stores.has(name)) {
      this.callbacks.onMessage(`Loading ${name}…`);
      const [model] = await fetchJson(`models?${new URLSearchParams({ name })}`);
      if (!this.#stores.has(name)) this.#stores.set(name, this.#createStore(model));
    }
    if (name === this.#requestedName && this.store !== this.#stores.get(name)) {
      [this.store, this.state.model] = [this.#stores.get(name), name];
      this.callbacks.onMessage("");
      this.store.syncImage();
    }
    return this.#stores.get(name);
  }

  // Frees storage. The current scenes and images, and the book, are kept.
  clearHistory() {
    for (const workspace of Object.values(this.state.workspaces)) {
      Object.assign(workspace, { past: [], future: [], history: [] });
    }
  }

  #createStore(model) {
    const { workspaces } = this.state;
    if (!Object.hasOwn(workspaces, model.name)) workspaces[model.name] = createWorkspace(model);
    const onMessage = (message) => this.store.model === model && this.callbacks.onMessage(message);
    return new StudioStore(model, workspaces[model.name], { ...this.callbacks, onMessage });
  }
}
