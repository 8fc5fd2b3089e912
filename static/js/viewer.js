// Zoom, pan, window and level for the active viewer. Each viewer element has its own state.

const TOOL_BY_KEY = { "+": "in", "=": "in", "-": "out", w: "window", i: "invert", o: "marks", r: "reset" };
const DIRECTION_BY_KEY = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const INITIAL_STATE = { zoom: 1, x: 0.5, y: 0.5, width: 1, level: 0.5, invert: false, marks: true, window: false };
const states = new WeakMap();
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const getState = (viewer) => states.get(viewer) ?? INITIAL_STATE;
const getImageSize = (viewer) => ["width", "height"].map((dimension) => Number(viewer.querySelector("image").getAttribute(dimension)));

export const isTyping = ({ target, ctrlKey, metaKey, altKey }) =>
  ctrlKey || metaKey || altKey || target.closest("input, select, textarea, dialog[open]");

function updateState(viewer, changes) {
  const state = { ...getState(viewer), ...changes };
  state.x = clamp(state.x, 0, 1);
  state.y = clamp(state.y, 0, 1);
  states.set(viewer, state);

  const [width, height] = getImageSize(viewer);
  const halfExtent = 0.5 / state.zoom;
  const viewBox = [(state.x - halfExtent) * width, (state.y - halfExtent) * height, width / state.zoom, height / state.zoom];
  viewer.querySelector(".canvas").setAttribute("viewBox", viewBox.join(" "));

  const slope = (state.invert ? -1 : 1) / state.width;
  const intercept = 0.5 - slope * state.level;
  for (const channel of viewer.querySelector("feComponentTransfer").children) {
    channel.setAttribute("slope", slope);
    channel.setAttribute("intercept", intercept);
  }
  const isIdentity = slope === 1 && intercept === 0;
  viewer.querySelector("image").setAttribute("filter", isIdentity ? "none" : `url(#${viewer.querySelector("filter").id})`);
  viewer.querySelector(".marks").setAttribute("visibility", state.marks ? "visible" : "hidden");
  for (const button of viewer.querySelectorAll("[aria-pressed]")) button.ariaPressed = state[button.dataset.tool];
  viewer.querySelector("[data-readout]").textContent =
    `· ${state.zoom.toFixed(1)}× · W ${Math.round(255 * state.width)} L ${Math.round(255 * state.level)}`;
}

// Multiply the zoom by `factor`. The anchor (x, y), in fractions of the image, keeps its screen position.
function applyZoom(viewer, factor, [x, y] = [getState(viewer).x, getState(viewer).y]) {
  const state = getState(viewer);
  const zoom = clamp(state.zoom * factor, 1, 40);
  const offsetScale = state.zoom / zoom;
  if (zoom === 1) updateState(viewer, { zoom, x: 0.5, y: 0.5 });
  else updateState(viewer, { zoom, x: x + (state.x - x) * offsetScale, y: y + (state.y - y) * offsetScale });
}

function applyDrag(viewer, [deltaX, deltaY], isWindowing) {
  const { x, y, width, level } = getState(viewer);
  if (isWindowing) {
    return updateState(viewer, { width: clamp(width * Math.exp(deltaX / 200), 0.02, 2), level: clamp(level + deltaY / 600, 0, 1) });
  }
  const scale = viewer.querySelector(".canvas").getScreenCTM().a;
  const [columns, rows] = getImageSize(viewer);
  updateState(viewer, { x: x - deltaX / scale / columns, y: y - deltaY / scale / rows });
}

function applyTool(viewer, tool) {
  if (tool === "in" || tool === "out") applyZoom(viewer, tool === "in" ? 1.5 : 1 / 1.5);
  else updateState(viewer, tool === "reset" ? INITIAL_STATE : { [tool]: !getState(viewer)[tool] });
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest(".viewer [data-tool]");
  if (button) applyTool(button.closest(".viewer"), button.dataset.tool);
});

document.addEventListener("keydown", (event) => {
  const viewer = [...document.querySelectorAll(".viewer:has(.canvas)")].find((element) => !element.closest("[inert]"));
  const key = event.key.toLowerCase();
  if (!viewer || isTyping(event)) return;
  const { window: isWindowing, zoom } = getState(viewer);
  if (TOOL_BY_KEY[key]) applyTool(viewer, TOOL_BY_KEY[key]);
  else if (DIRECTION_BY_KEY[key] && (isWindowing || zoom > 1)) {
    applyDrag(viewer, DIRECTION_BY_KEY[key].map((step) => step * (isWindowing ? 20 : -40)), isWindowing);
    event.preventDefault();
  }
});

document.addEventListener("wheel", (event) => {
  const canvas = event.target.closest(".viewer .canvas");
  if (!canvas) return;
  event.preventDefault();
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
  const [width, height] = getImageSize(canvas.parentElement);
  applyZoom(canvas.parentElement, Math.exp(-event.deltaY / 400), [point.x / width, point.y / height]);
}, { passive: false });

document.addEventListener("pointerdown", (downEvent) => {
  const canvas = downEvent.target.closest(".viewer .canvas");
  if (!canvas) return;
  const isWindowing = downEvent.button === 2 || getState(canvas.parentElement).window;
  let previousEvent = downEvent;
  canvas.setPointerCapture(downEvent.pointerId);
  canvas.onpointermove = (moveEvent) => {
    applyDrag(canvas.parentElement, [moveEvent.clientX - previousEvent.clientX, moveEvent.clientY - previousEvent.clientY], isWindowing);
    previousEvent = moveEvent;
  };
  canvas.onlostpointercapture = () => (canvas.onpointermove = null);
});

document.addEventListener("contextmenu", (event) => event.target.closest(".viewer .canvas") && event.preventDefault());
