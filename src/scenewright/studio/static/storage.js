// Persists the state in IndexedDB. The store name and the records' keys are a stored format.
// Images are large and immutable, so each is written once, and the state record refers to it by ID.

import { migrateState } from "./stored-state.js";

const DELETED_PICTURE = false;

function awaitRequest(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function readState(database) {
  const objectStore = database.transaction("work").objectStore("work");
  const [keys, values] = await Promise.all([
    awaitRequest(objectStore.getAllKeys()),
    awaitRequest(objectStore.getAll()),
  ]);
  const saved = new Map(keys.map((key, index) => [key, values[index]]));
  // If the write after a `deleteOnly` one failed, lists still have the entries whose images the user deleted.
  const revive = (key, value) => {
    if (Array.isArray(value)) return value.filter((entry) => (entry?.page ?? entry)?.picture !== DELETED_PICTURE);
    return key === "picture" && value ? (saved.get(value) ?? DELETED_PICTURE) : value;
  };
  return saved.has("state") ? JSON.parse(saved.get("state"), revive) : null;
}

// Resolves on commit. A full quota aborts the transaction only then, after each of its requests has succeeded.
// With `deleteOnly`, it only deletes the images that `state` no longer uses: over its quota, a browser rejects any
// transaction that writes.
function writeState(database, state, deleteOnly) {
  const pictures = new Map();
  const json = JSON.stringify(state, (key, value) => {
    if (key !== "picture" || !value) return value;
    pictures.set(value.id, value);
    return value.id;
  });
  const transaction = database.transaction("work", "readwrite");
  const objectStore = transaction.objectStore("work");
  objectStore.getAllKeys().onsuccess = ({ target }) => {
    for (const key of target.result) if (key !== "state" && !pictures.delete(key)) objectStore.delete(key);
    if (deleteOnly) return;
    for (const [id, picture] of pictures) objectStore.put(picture, id);
    objectStore.put(json, "state");
  };
  return new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
}

// Returns { state, saveState }. If the stored work cannot be read, `state` is new, and `saveState` rejects instead of
// overwriting it. Only the newest tab saves, so that tabs do not overwrite each other. An older tab gets `onReplaced`.
export async function openStorage(onReplaced) {
  const channel = new BroadcastChannel("scenewright");
  let isReplaced = false;
  channel.postMessage("opened");
  channel.onmessage = () => {
    isReplaced = true;
    onReplaced();
  };
  try {
    const openRequest = indexedDB.open("scenewright", 1);
    openRequest.onupgradeneeded = () => openRequest.result.createObjectStore("work");
    const database = await awaitRequest(openRequest);
    const state = migrateState(await readState(database));
    return { state, saveState: async (deleteOnly) => isReplaced || writeState(database, state, deleteOnly) };
  } catch (error) {
    const readError = new Error(`the stored work cannot be read: ${error.message}`);
    return { state: migrateState(null), saveState: () => Promise.reject(readError) };
  }
}
