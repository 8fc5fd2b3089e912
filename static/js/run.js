// The run page. Its websocket sends the status as HTML and the curves as points.
import { buildHospitalSeries, createLineChart } from "./charts.js";
import { subscribeToSnapshots } from "./live.js";

const runElement = document.getElementById("run");
const colours = JSON.parse(document.getElementById("colours").textContent);
const roundCount = Number(runElement.dataset.rounds);
const pointsByHospital = new Map(Object.keys(colours).map((hospital) => [hospital, []]));

const charts = [...document.querySelectorAll("[data-curve]")].map((canvas) =>
  createLineChart(canvas, {
    x: { min: 1, suggestedMax: Math.min(roundCount, 30), ticks: { precision: 0 }, title: { display: true, text: "Round" } },
    y: canvas.dataset.curve.endsWith("loss") ? {} : { min: 0, max: 1 },
  }),
);

function getSeries(hospital, path) {
  const readValue = (point) => path.split(".").reduce((value, key) => value?.[key], point);
  return pointsByHospital
    .get(hospital)
    .flatMap((point) => (readValue(point) == null ? [] : [{ x: point.round, y: readValue(point) }]));
}

function buildDatasets({ curve, baseline }) {
  return Object.entries(colours).flatMap(([hospital, colour]) => {
    const data = getSeries(hospital, curve);
    const line = buildHospitalSeries(hospital, colour, data, { pointRadius: data.length < 12 ? 2 : 0 });
    if (!baseline) return [line];
    const dashed = { borderDash: [4, 4], borderWidth: 1 };
    return [line, buildHospitalSeries(`${hospital}, baseline`, colour, getSeries(hospital, baseline), dashed)];
  });
}

// Each stopped state has its own buttons, so a change of this index requires a reload.
const getStoppedStateIndex = (state) => ["paused", "completed", "cancelled", "failed"].indexOf(state);

let latestPointsJson;
subscribeToSnapshots(runElement, runElement.dataset.socket, ({ points, state }) => {
  if (getStoppedStateIndex(state) !== getStoppedStateIndex(runElement.dataset.state)) return location.reload();
  if (latestPointsJson === JSON.stringify(points)) return;
  latestPointsJson = JSON.stringify(points);
  for (const point of points) {
    const hospitalPoints = pointsByHospital.get(point.hospital);
    hospitalPoints[point.round] = { ...hospitalPoints[point.round], ...point };
  }
  for (const chart of charts) {
    chart.data.datasets = buildDatasets(chart.canvas.dataset);
    chart.update();
  }
});
