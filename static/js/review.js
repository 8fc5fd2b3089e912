// Button and keyboard handlers of the review page.
import {
  fetchFragment,
  getCurrentCase,
  getImageId,
  openCase,
  prefetchCases,
  releaseAllLeases,
  reloadCases,
  removeCurrentCase,
  renewLeases,
  requestJson,
} from "./review-queue.js";
import { isTyping } from "./viewer.js";

const LEASE_RENEWAL_INTERVAL_MS = 60_000;
const statusElement = document.getElementById("review-status");
const undoStack = [];
let isBusy = false;

function showStatus(text, isError = false) {
  statusElement.textContent = text;
  statusElement.classList.toggle("text-danger-emphasis", isError);
}

// fetch() rejects with a TypeError on a network failure.
function showError(error) {
  showStatus(error instanceof TypeError ? "The hub cannot be reached. Try again." : error.message, true);
}

// Input is ignored while an action is in progress, because it would apply to an image not yet displayed.
async function runAction(action) {
  if (isBusy) return;
  isBusy = true;
  await action().catch(showError);
  isBusy = false;
  prefetchCases().catch(showError);
}

async function submitDecision(endpoint, body) {
  const imageId = getImageId(getCurrentCase());
  const { fingerprint } = getCurrentCase().dataset;
  const decision = await requestJson("POST", `/api/v1/images/${imageId}/${endpoint}/`, { ...body, fingerprint });
  undoStack.push({ imageId, decisionId: decision.id, isCorrection: endpoint === "label" });
}

async function reviewCurrentCase(button) {
  const { reason } = button.dataset;
  const label = button.lastChild.textContent.trim().toLowerCase();
  await submitDecision("review", { ground: reason });
  showStatus(label === "keep" ? "Kept." : `Excluded: ${label}.`);
  if (reason === "implant") await renewLeases(); // The patient's other views are no longer pending.
  removeCurrentCase();
}

async function skipCurrentCase() {
  undoStack.push({ imageId: getImageId(getCurrentCase()) });
  removeCurrentCase();
  showStatus("Skipped.");
}

async function undoLastAction() {
  const lastAction = undoStack.pop();
  if (!lastAction) {
    showStatus("There is nothing to undo here. See the past decisions.");
    return;
  }
  if (lastAction.decisionId) await requestJson("POST", `/api/v1/decisions/${lastAction.decisionId}/undo/`);
  if (lastAction.isCorrection) await reloadCases();
  await openCase(lastAction.imageId);
  showStatus("Undone.");
}

async function openCorrectionDialog(button) {
  const dialog = document.getElementById(`correction-${button.dataset.outcome}`);
  const form = dialog.querySelector("form");
  const currentCase = getCurrentCase();
  const isOriginalDisplayed = Boolean(currentCase.querySelector(`[data-original][data-image="${getImageId(currentCase)}"]`));
  const [originalOption] = form.elements.basis;
  const scope = currentCase.querySelector(`template[data-scope="${button.dataset.outcome}"]`);
  form.querySelector("[data-scope]").replaceChildren(scope?.content.cloneNode(true) ?? "");
  form.reset();
  originalOption.checked = isOriginalDisplayed;
  originalOption.disabled = !isOriginalDisplayed;
  dialog.returnValue = "";
  dialog.showModal();
}

const ACTIONS = { skip: skipCurrentCase, undo: undoLastAction, correct: openCorrectionDialog };

async function submitCorrection(dialog) {
  const body = Object.fromEntries(new FormData(dialog.querySelector("form")));
  const labelText = `${dialog.dataset.title} ${body.value}`;
  try {
    await submitDecision("label", body);
  } finally {
    // After a refusal, this shows what has changed. Prefetched cases may be views of the same breast.
    await reloadCases();
  }
  showStatus(`Corrected to ${labelText}. Now keep or exclude the image.`);
}

for (const dialog of document.querySelectorAll("#queue dialog")) {
  dialog.addEventListener("close", () => {
    if (dialog.returnValue === "save") runAction(() => submitCorrection(dialog));
  });
}

async function showView(button) {
  const caseElement = button.closest(".case");
  caseElement.querySelector(".stage").replaceChildren(await fetchFragment(button.dataset.viewerUrl));
  for (const viewButton of caseElement.querySelectorAll("[data-viewer-url]")) viewButton.ariaPressed = viewButton === button;
}

function findNextViewButton() {
  const viewButtons = [...(getCurrentCase()?.querySelectorAll("[data-viewer-url]") ?? [])];
  const selectedIndex = viewButtons.findIndex((button) => button.ariaPressed === "true");
  return viewButtons[(selectedIndex + 1) % viewButtons.length];
}

function findShortcutButton(key) {
  if (key === "v") return findNextViewButton();
  return [...document.querySelectorAll("[data-key]")].find((button) => button.dataset.key === key);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.reason) runAction(() => reviewCurrentCase(button));
  else if (button?.dataset.action) runAction(() => ACTIONS[button.dataset.action](button));
  else if (button?.dataset.viewerUrl) showView(button).catch(showError);
});

document.addEventListener("keydown", (event) => {
  if (isTyping(event) || event.repeat) return;
  const button = findShortcutButton(event.key.toLowerCase());
  if (!button) return;
  event.preventDefault();
  button.click();
});

setInterval(() => {
  if (getCurrentCase()) prefetchCases().catch(showError);
}, LEASE_RENEWAL_INTERVAL_MS);
addEventListener("pagehide", () => releaseAllLeases().catch(() => {}));

const requestedImageId = Number(new URLSearchParams(location.search).get("image"));
runAction(async () => {
  if (requestedImageId) await openCase(requestedImageId);
});
