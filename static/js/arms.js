// Validation curves of compared runs. An arm has one colour, and the second group is dashed.
import { buildHospitalSeries, createLineChart } from "./charts.js";
import { subscribeToSnapshots } from "./live.js";

const charts = [...document.querySelectorAll("[data-arms]")].map((canvas) =>
  createLineChart(canvas, { x: { min: 0, ticks: { precision: 0 }, title: { display: true, text: "Epoch" } } }),
);

function drawCurves(arms) {
  const names = [...new Set(arms.map(({ name }) => name))];
  for (const chart of charts) {
    chart.data.datasets = arms.map(({ name, group, curves }) => {
      const isSecondGroup = group !== arms[0].group;
      const data = curves[chart.canvas.dataset.arms];
      const style = { pointRadius: data.length < 12 ? 2 : 0, ...(isSecondGroup && { borderDash: [4, 4], borderWidth: 1 }) };
      return buildHospitalSeries(isSecondGroup ? `${name}, ${group.toLowerCase()}` : name, names.indexOf(name) % 8, data, style);
    });
    const dashedArm = arms.find(({ group }) => group !== arms[0].group);
    if (dashedArm) chart.options.scales.x.title.text = `Epoch. Dashed: ${dashedArm.group.toLowerCase()}`;
    chart.update();
  }
}

if (charts.length) drawCurves(JSON.parse(document.getElementById("series").textContent));
const liveElement = document.querySelector("#arms[data-socket]");
if (liveElement) {
  subscribeToSnapshots(liveElement, liveElement.dataset.socket, ({ lines: arms, is_active: isActive }) => {
    if (!isActive) document.getElementById("cancel")?.remove();
    drawCurves(arms);
  });
}
