// Exports a book. Each page gets an equal part of the server's limits, and a larger image is sent as a JPEG.

import { downloadFile, MAX_REQUEST_BYTES, readAsBase64, sendRequest } from "./api.js";

const MAX_TOTAL_PIXELS = 100e6; // under the server's MAX_BOOK_PIXELS
const MAX_TOTAL_LENGTH = 0.9 * MAX_REQUEST_BYTES; // base64 characters; the rest is for the text
const JPEG_QUALITY = 0.92;
const DOWNSCALE_FACTOR = 0.8;

// Returns the image in base64, with at most `maxPixels` pixels and `maxLength` characters.
async function encodeImage({ png, width, height }, maxPixels, maxLength) {
  if (width * height <= maxPixels && png.length <= maxLength) return png;
  const image = await createImageBitmap(new Blob([Uint8Array.fromBase64(png)]));
  for (let scale = Math.min(1, Math.sqrt(maxPixels / (width * height))); ; scale *= DOWNSCALE_FACTOR) {
    const canvas = new OffscreenCanvas(Math.ceil(scale * width), Math.ceil(scale * height));
    const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
    context.drawImage(image, 0, 0, canvas.width, canvas.height);
    const jpeg = await readAsBase64(await canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY }));
    if (jpeg.length <= maxLength) return jpeg;
  }
}

function toLayoutOptions(layout) {
  return { layout: layout === "framed" ? layout : "full-bleed", spread: layout === "spread" };
}

// Downloads the book, and returns the warnings.
export async function exportBook(book, format) {
  const [pages, pageCount] = [[], book.pages.length];
  for (const { picture, words, layout } of [...book.pages]) {
    const content = await encodeImage(picture, MAX_TOTAL_PIXELS / pageCount, MAX_TOTAL_LENGTH / pageCount);
    const boxes = picture.things.map(({ box }) => box);
    pages.push({ picture: content, words, avoid_boxes: boxes, ...toLayoutOptions(layout || book.layout) });
  }
  const request = { ...book, ...toLayoutOptions(book.layout), pages, format };
  const response = await sendRequest("book", request);
  downloadFile(await response.blob(), book.title, `.${format}`);
  return JSON.parse(response.headers.get("scenewright-notes"));
}
