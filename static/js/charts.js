// Chart.js line charts that use the current theme's CSS colour variables.

export const getCssColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

export function createLineChart(canvas, { x = {}, y = {} }) {
  const chart = new Chart(canvas, {
    type: "line",
    data: { datasets: [] },
    options: {
      animation: false,
      maintainAspectRatio: false,
      parsing: false,
      clip: false,
      interaction: { mode: "nearest", axis: "x", intersect: false },
      elements: { line: { borderWidth: 2 }, point: { radius: 0, hoverRadius: 4 } },
      scales: { x: { type: "linear", ...x }, y },
      plugins: {
        legend: {
          position: "bottom",
          labels: { boxWidth: 12, boxHeight: 2, filter: (item) => !item.lineDash?.length },
        },
      },
    },
  });
  const applyTheme = () => {
    chart.options.plugins.legend.labels.color = getCssColour("--muted");
    for (const axis of Object.values(chart.options.scales)) {
      axis.ticks.color = axis.title.color = getCssColour("--muted");
      axis.grid.color = axis.border.color = getCssColour("--line");
    }
    chart.update();
  };
  document.addEventListener("themechange", applyTheme);
  applyTheme();
  return chart;
}

export function buildHospitalSeries(label, colourIndex, data, options = {}) {
  const colour = getCssColour(`--colour-${colourIndex}`);
  return { label, data, borderColor: colour, backgroundColor: colour, ...options };
}

function downloadChartPng(panel) {
  const chart = Chart.getChart(panel.querySelector("canvas"));
  chart.options.devicePixelRatio = 3;
  chart.resize();
  chart.update();
  const { ctx, width, height } = chart;
  // The canvas is transparent, so fill the background behind the chart.
  ctx.save();
  Object.assign(ctx, { globalCompositeOperation: "destination-over", fillStyle: getCssColour("--surface") });
  ctx.fillRect(0, 0, width, height);
  ctx.restore();
  const fileName = `${panel.querySelector("h2").firstChild.textContent.trim()}.png`;
  Object.assign(document.createElement("a"), { href: chart.toBase64Image(), download: fileName }).click();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-save-chart]")) downloadChartPng(target.closest(".panel"));
});
