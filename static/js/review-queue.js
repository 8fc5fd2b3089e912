// The clinician's leased cases: the displayed case, and the cases prefetched behind it.

const PREFETCH_COUNT = 2;
const MAX_LEASE_COUNT = 10;
const queue = document.getElementById("queue");
const caseList = document.getElementById("cases");
const loadingMessage = document.getElementById("loading");
const finishedMessage = document.getElementById("finished");
const csrfToken = queue.querySelector("[name=csrfmiddlewaretoken]").value;
let lastLeasedId = 0;
let prefetchPromise = Promise.resolve();

export const getCurrentCase = () => caseList.querySelector(".case:first-child:not([inert])");
export const getImageId = (caseElement) => Number(caseElement.dataset.case);
const findCase = (imageId) => caseList.querySelector(`[data-case="${imageId}"]`);

export async function requestJson(method, url, body = {}) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": csrfToken };
  const response = await fetch(url, { method, headers, body: JSON.stringify(body), keepalive: true });
  const responseBody = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(responseBody.detail ?? "The hub could not record that. Try again.");
  return responseBody;
}

// Assigning innerHTML is safe: the hub's templates rendered the markup and escaped all its text.
export async function fetchFragment(url) {
  const response = await fetch(url, { redirect: "error" });
  if (!response.ok) throw new Error("The hub could not show that image.");
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  return template.content.firstElementChild;
}

const fetchCase = (imageId) => fetchFragment(`/images/${imageId}/case/`);

// Returns the leased image ids, and updates the displayed count of pending images.
async function requestLeases(method, body) {
  const { images: imageIds, waiting: pendingCount } = await requestJson(method, queue.dataset.leasesUrl, body);
  document.getElementById("waiting").textContent = pendingCount.toLocaleString("en");
  return imageIds;
}

function renderQueue() {
  for (const caseElement of caseList.children) caseElement.inert = caseElement !== caseList.firstElementChild;
  const currentCase = getCurrentCase();
  if (currentCase) {
    loadingMessage.hidden = true;
    finishedMessage.hidden = true;
  }
  for (const button of queue.querySelectorAll(".keys button:not([data-action=undo])")) {
    button.disabled = !currentCase || ("requiresImage" in button.dataset && !("hasImage" in currentCase.dataset));
  }
}

// Calls are serialised, so that no image is leased twice or released while it loads.
export function prefetchCases() {
  loadingMessage.hidden = Boolean(getCurrentCase());
  prefetchPromise = prefetchPromise.catch(() => {}).then(async () => {
    while (caseList.children.length <= PREFETCH_COUNT) {
      const [imageId] = await requestLeases("POST", { after: lastLeasedId });
      if (!imageId) break;
      if (!findCase(imageId)) caseList.append(await fetchCase(imageId));
      lastLeasedId = imageId;
      renderQueue();
    }
    await renewLeases();
    loadingMessage.hidden = true;
    finishedMessage.hidden = Boolean(getCurrentCase());
  });
  return prefetchPromise;
}

// Also removes prefetched cases that are no longer pending, such as the other views of a patient with an implant.
export async function renewLeases() {
  const caseElements = [...caseList.children].slice(0, MAX_LEASE_COUNT);
  const leasedIds = await requestLeases("PUT", { images: caseElements.map(getImageId) });
  for (const caseElement of caseElements) {
    if (!leasedIds.includes(getImageId(caseElement)) && caseElement !== getCurrentCase()) caseElement.remove();
  }
  renderQueue();
}

export function removeCurrentCase() {
  getCurrentCase().remove();
  renderQueue();
}

export async function openCase(imageId) {
  const caseElement = await fetchCase(imageId);
  findCase(imageId)?.remove();
  caseList.prepend(caseElement);
  renderQueue();
}

// A case that cannot be fetched stays as it is. The hub checks its fingerprint.
export async function reloadCases() {
  const caseElements = [...caseList.children];
  const results = await Promise.allSettled(caseElements.map(getImageId).map(fetchCase));
  for (const [index, { value: newElement }] of results.entries()) {
    if (newElement) caseElements[index].replaceWith(newElement);
  }
  renderQueue();
}

export const releaseAllLeases = () => requestJson("PUT", queue.dataset.leasesUrl, { images: [] });
