// Each hospital's calibration curve: the observed fraction of positive images by predicted score.
import { getCssColour, buildHospitalSeries, createLineChart } from "./charts.js";

const canvas = document.querySelector("[data-calibration]");
if (canvas) {
  const buildAxis = (text) => ({ min: 0, max: 1, title: { display: true, text } });
  const chart = createLineChart(canvas, { x: buildAxis("Predicted"), y: buildAxis("Observed") });
  const diagonal = { data: [{ x: 0, y: 0 }, { x: 1, y: 1 }], borderColor: getCssColour("--muted"), borderDash: [4, 4], borderWidth: 1 };
  const datasets = JSON.parse(document.getElementById("calibration").textContent).map(({ name, colour, points }) =>
    buildHospitalSeries(name, colour, points.map(({ predicted, observed }) => ({ x: predicted, y: observed })), { pointRadius: 3 }),
  );
  chart.data.datasets = [...datasets, { label: "Perfect", ...diagonal }];
  chart.update();
}
