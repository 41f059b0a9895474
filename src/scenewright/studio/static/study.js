// The voting page of a blind preference study.

import { fetchJson, sendRequest } from "./api.js";
import { catchErrors, createElement, getElement, showMessage } from "./dom.js";

localStorage.voter ??= crypto.getRandomValues(new Uint32Array(3)).join("-");
const { voter } = localStorage;
const skippedPairs = new Set();
let pair = null;

function createQuestion([name, text]) {
  const createOption = (value, label) =>
    createElement("label", {}, createElement("input", { type: "radio", name, value, required: true }), label);
  const properties = { className: "question", role: "radiogroup", ariaLabel: text };
  return createElement("div", properties, createOption("left", "Left"), text, createOption("right", "Right"));
}

async function loadNextPair() {
  showMessage(getElement("message"), "");
  const query = new URLSearchParams([["voter", voter], ...[...skippedPairs].map((id) => ["skip", id])]);
  const ballot = await fetchJson(`ballot?${query}`);
  getElement("ballot").hidden = getElement("recovery").hidden = true;
  pair = ballot.pair;
  if (!pair) return showMessage(getElement("message"), "There is nothing more to vote on. Thank you.");
  for (const side of ["left", "right"])
    getElement(side).src = `/api/picture?${new URLSearchParams({ voter, pair, side })}`;
  await Promise.all([getElement("left").decode(), getElement("right").decode()]).catch(() => {
    getElement("recovery").hidden = false;
    throw new Error("An image of this pair failed to load.");
  });
  getElement("text").textContent = ballot.text;
  getElement("questions").replaceChildren(...Object.entries(ballot.questions).map(createQuestion));
  getElement("ballot").hidden = false;
  getElement("questions").querySelector("input").focus();
  showMessage(getElement("message"), `${ballot.left} to go`);
}

getElement("ballot").onsubmit = catchErrors(async (event) => {
  event.preventDefault();
  await sendRequest("vote", { voter, pair, answers: Object.fromEntries(new FormData(event.target)) });
  await loadNextPair();
});
getElement("retry").onclick = catchErrors(loadNextPair);
getElement("skip").onclick = catchErrors(() => {
  skippedPairs.add(pair);
  return loadNextPair();
});
catchErrors(loadNextPair)();
