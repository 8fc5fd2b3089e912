// Renders each websocket snapshot into `element`. Every connection starts with a full snapshot, so
// reconnecting recovers any missed update.

const CLOSE_CODE_FORBIDDEN = 4403;
const INITIAL_RETRY_DELAY_MS = 250;
const MAX_RETRY_DELAY_MS = 3000;

export function subscribeToSnapshots(element, path, onSnapshot = () => {}) {
  const connectionWarning = document.getElementById("connection");
  let retryDelayMs = INITIAL_RETRY_DELAY_MS;
  let renderedHtml;

  function openSocket() {
    const socket = new WebSocket(location.origin.replace(/^http/, "ws") + path);
    socket.onmessage = ({ data }) => {
      const snapshot = JSON.parse(data);
      retryDelayMs = INITIAL_RETRY_DELAY_MS;
      connectionWarning.hidden = true;
      // Django's templates rendered this HTML and escaped all text in it.
      if (snapshot.html !== renderedHtml) {
        renderedHtml = snapshot.html;
        element.innerHTML = renderedHtml;
      }
      onSnapshot(snapshot);
    };
    socket.onclose = ({ code }) => {
      if (code === CLOSE_CODE_FORBIDDEN) return location.reload();
      connectionWarning.hidden = false;
      setTimeout(openSocket, retryDelayMs);
      retryDelayMs = Math.min(2 * retryDelayMs, MAX_RETRY_DELAY_MS);
    };
  }
  openSocket();
}
