export function createId() {
  return crypto.getRandomValues(new Uint32Array(2)).join("-");
}

export function createSeed() {
  return crypto.getRandomValues(new Uint32Array(1))[0] % 1e6;
}
