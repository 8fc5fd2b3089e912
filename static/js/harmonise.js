// Charts of each hospital's intensity histogram: raw, preprocessed and normalised.
import { buildHospitalSeries, createLineChart } from "./charts.js";

const seriesByChart = JSON.parse(document.getElementById("chart-series")?.textContent ?? "{}");

for (const canvas of document.querySelectorAll("[data-histogram]")) {
  // Background pixels dominate a whole image's histogram, so a square-root scale keeps the tissue visible.
  const isSqrtScale = "sqrtScale" in canvas.dataset;
  const chart = createLineChart(canvas, {
    x: { ticks: { maxTicksLimit: 9 }, title: { display: true, text: canvas.dataset.axis } },
    y: { min: 0, ticks: { display: false }, title: { display: true, text: isSqrtScale ? "Pixels (square root)" : "Pixels" } },
  });
  chart.data.datasets = seriesByChart[canvas.dataset.histogram].map(({ name, colour, x, y }) => {
    const points = x.map((binCentre, bin) => ({ x: binCentre, y: isSqrtScale ? Math.sqrt(y[bin]) : y[bin] }));
    return buildHospitalSeries(name, colour, points);
  });
  chart.update();
}
