// The stored state and its migrations.
//
// Version 2 is { version, model, workspaces, book, removedPages }. `workspaces` holds each model's work by name, even
// if that model is not being served. All models share the book.

import { getCenter, getDistance } from "./boxes.js";
import { updateSamples } from "./samples.js";

const VERSION = 2;

function createState() {
  const options = { paper: "square", layout: "framed", bleed: false };
  const book = { title: "My picture book", author: "", ...options, pages: [] };
  return { version: VERSION, model: null, workspaces: {}, book, removedPages: [] };
}

// `saved` is a state of any version, or null.
export function migrateState(saved) {
  if (saved?.version > VERSION) throw new Error("it was saved by a newer Scenewright; upgrade to open it");
  return saved?.version === 1 ? migrateVersion1(saved) : (saved ?? createState());
}

// Version 1 has one undo stack and one history for all models.
function migrateVersion1({ view, past, future, history, draft, book }) {
  const state = createState();
  const names = new Set([view, ...past, ...future, ...history].map(({ model }) => model));
  const entries = [...names].map((name) => {
    const selectViews = (views) => views.filter(({ model }) => model === name).map(migrateViewVersion1);
    const workspace = {
      past: selectViews([...past, view]),
      future: selectViews(future),
      history: selectViews(history),
    };
    const currentView = workspace.past.pop() ?? workspace.future.pop() ?? workspace.history[0];
    return [name, { ...workspace, view: currentView, draft: name === view.model ? draft : undefined }];
  });
  return { ...state, model: view.model, workspaces: Object.fromEntries(entries), book: { ...state.book, ...book } };
}

// Stamps had no IDs, so each takes the attributes of the image's nearest instance of its class.
function migrateViewVersion1(view) {
  const stamps = view.scene.stamps.map((stamp, index) => ({ ...stamp, id: `${index}` }));
  const pairs = (view.picture?.things ?? []).flatMap((instance) =>
    stamps
      .map(({ label, box }, index) => ({
        instance,
        index,
        label,
        offset: getDistance(getCenter(box), getCenter(instance.box)),
      }))
      .filter(({ label }) => label === instance.label),
  );
  const matches = [];
  for (const pair of pairs.toSorted((a, b) => a.offset - b.offset)) {
    if (matches.every(({ instance, index }) => instance !== pair.instance && index !== pair.index)) matches.push(pair);
  }
  const instances = matches.map(({ instance, index }) => ({ ...instance, stamp_index: index }));
  const needsResampling = view.need === "generate" || view.text !== view.picture?.text;
  const samples = updateSamples({}, stamps, instances, true);
  return { ...view, scene: { paint: view.scene.paint, stamps }, samples, needsResampling };
}
