"use strict";

const runs = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#555555"];
const PAGE = 20; // samples shown at a time
const MAX_HEAT_ROWS = 60; // with more, the heat map opens with a row for each task
const CURVES = {
  accuracy: "Accuracy on training problems",
  signal: "Groups with signal",
  mean_length: "Mean completion length (tokens)",
  truncated: "Truncated completions",
};
const MEASURES = {
  accuracy: (cell) => cell.right / cell.total,
  "share of groups": (cell, drawn) => cell.groups / drawn,
  signal: (cell) => cell.signal / cell.groups,
  "mean level": (cell) => cell.levels / cell.groups,
};

const byId = (id) => document.getElementById(id);
const colour = (index) => COLOURS[index % COLOURS.length];
const distinct = (values) => [...new Set(values)].sort();
const share = (value) => (value == null ? "–" : `${(100 * value).toFixed(1)}%`);
const whole = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
const chosenRun = () => runs[byId("run").selectedIndex];
// Plotly reads tags in its labels, and fills in %{...}.
const label = (text) => String(text).replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

function element(tag, children, className) {
  const node = document.createElement(tag);
  node.append(...[children].flat()); // strings become text nodes
  if (className) node.className = className;
  return node;
}

function choices(id, names, onChange) {
  byId(id).replaceChildren(...names.map((name) => new Option(name, name)));
  byId(id).onchange = onChange;
}

function table(id, columns, rows) {
  const used = Object.entries(columns).filter(([, cell]) => rows.some((row) => cell(row) !== "–"));
  const line = (tag, texts) => element("tr", texts.map((text) => element(tag, text)));
  const body = rows.map((row) => line("td", used.map(([, cell]) => cell(row))));
  byId(id).replaceChildren(line("th", used.map(([name]) => name)), element("tbody", body));
}

function plot(id, traces, layout) {
  const base = {
    height: 280,
    margin: { l: 56, r: 12, t: 36, b: 44 },
    font: { family: "system-ui, sans-serif", size: 13, color: "#1f2430" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  };
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };
  Plotly.react(id, traces, { ...base, ...layout }, config);
}

function accuracy(figures) {
  if (figures?.accuracy == null) return "–";
  const span = figures.interval?.map((end) => (100 * end).toFixed(1)).join("–");
  return span ? `${share(figures.accuracy)} (${span})` : share(figures.accuracy);
}

function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function drawOverview() {
  table("overview", {
    run: (run) => run.name + (run.unfinished ? " (unfinished)" : ""),
    steps: (run) => whole(run.totals?.step),
    rollouts: (run) => whole(run.totals?.rollouts),
    time: (run) => duration(run.totals?.seconds),
    problems: (run) => whole(run.last?.[0].n),
    "at the start": (run) => (run.evals.step.length > 1 ? accuracy(run.first[0]) : "–"),
    "held-out accuracy": (run) => accuracy(run.last?.[0]),
  }, runs);
}

function heldOutTraces(run, index, axis) {
  const select = byId("held-out-task");
  const curve = select.selectedIndex ? new Map(run.evals.tasks).get(select.value) : run.evals.all;
  const points = (curve?.accuracy ?? []).flatMap((y, at) => {
    const [low, high] = curve.interval[at] ?? [y, y];
    return y == null ? [] : [{ x: run.evals[axis][at], y, low, high }];
  });
  const column = (key) => points.map((point) => point[key]);
  const shared = { xaxis: axis === "step" ? "x" : "x2", legendgroup: `run ${index}` };
  const line = {
    ...shared, x: column("x"), y: column("y"), name: label(run.name), showlegend: axis === "step",
    mode: points.length > 40 ? "lines" : "lines+markers", line: { color: colour(index) },
  };
  if (points.length === 1) {
    const [{ y, low, high }] = points;
    return [{ ...line, error_y: { type: "data", array: [high - y], arrayminus: [y - low] } }];
  }
  const band = {
    ...shared, x: [...column("x"), ...column("x").reverse()], y: [...column("high"), ...column("low").reverse()],
    mode: "none", fill: "toself", fillcolor: `${colour(index)}26`, hoverinfo: "skip", showlegend: false,
  };
  return [band, line];
}

function drawHeldOut() {
  const traces = runs.flatMap((run, index) => ["step", "rollouts"].flatMap((axis) => heldOutTraces(run, index, axis)));
  plot("held-out-plot", traces, {
    height: 380,
    xaxis: { title: { text: "step" }, domain: [0, 0.48], zeroline: false },
    xaxis2: { title: { text: "rollouts" }, domain: [0.52, 1], anchor: "y", zeroline: false },
    yaxis: { title: { text: "held-out accuracy" }, tickformat: ".0%", hoverformat: ".1%", rangemode: "tozero", automargin: true },
    showlegend: true,
  });
}

function drawEvaluations() {
  const select = byId("held-out-task");
  const wanted = (row) => (select.selectedIndex ? row.task === select.value : row.level == null);
  const name = (row) => (row.level == null ? label(row.task ?? "all tasks") : `level ${row.level}`);
  const traces = runs.map((run, index) => {
    const rows = (run.last ?? []).filter((row) => wanted(row) && row.interval);
    const reach = (end) => rows.map((row) => Math.abs(row.interval[end] - row.accuracy));
    return {
      type: "bar", name: label(run.name), x: rows.map(name), y: rows.map((row) => row.accuracy),
      marker: { color: colour(index) }, error_y: { type: "data", array: reach(1), arrayminus: reach(0), thickness: 1 },
    };
  });
  const yaxis = { tickformat: ".0%", hoverformat: ".1%", rangemode: "tozero" };
  plot("held-out-plot", traces, { height: 380, xaxis: { type: "category", automargin: true }, yaxis, showlegend: true });
}

function drawTraining() {
  for (const [key, text] of Object.entries(CURVES)) {
    const traces = runs.map(({ name, curves }, index) => ({
      x: curves.step, y: curves[key], name: label(name),
      mode: curves.step.length > 1 ? "lines" : "markers", line: { color: colour(index), width: 1.5 },
    }));
    const format = key === "mean_length" ? {} : { tickformat: ".0%", hoverformat: ".1%" };
    plot(key, traces, {
      title: { text, font: { size: 14 }, x: 0, xref: "paper" },
      xaxis: { title: { text: "step" }, zeroline: false },
      yaxis: { rangemode: "nonnegative", ...format },
      showlegend: false,
    });
  }
  const timed = runs.filter((run) => run.totals);
  const parts = [...new Set(timed.flatMap((run) => Object.keys(run.time)))];
  const traces = parts.map((part, index) => ({
    type: "bar", orientation: "h", name: label(part), marker: { color: colour(index) },
    y: timed.map((run) => label(run.name)), x: timed.map((run) => run.time[part] ?? 0),
    text: timed.map((run) => duration(run.time[part] ?? 0)), textposition: "inside", textangle: 0,
  }));
  plot("time", traces, {
    height: 110 + 44 * timed.length, barmode: "stack", uniformtext: { mode: "hide", minsize: 11 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    xaxis: { title: { text: "seconds" } }, yaxis: { type: "category", automargin: true, autorange: "reversed" },
  });
}

function drawHeat() {
  const { steps, rows } = chosenRun().heat;
  const select = byId("heat-rows");
  const drawn = steps.map(() => 0);
  const grid = new Map();
  for (const [task, level, cells] of rows) {
    const shown = select.selectedIndex < 2 || task === select.value;
    const name = select.selectedIndex === 1 ? label(task) : `${label(task)} · ${level}`;
    if (shown && !grid.has(name)) grid.set(name, steps.map(() => ({ groups: 0, signal: 0, right: 0, total: 0, levels: 0 })));
    for (const [column, ...counts] of cells) {
      drawn[column] += counts[0];
      const cell = shown ? grid.get(name)[column] : {};
      counts.push(level * counts[0]);
      Object.keys(cell).forEach((key, at) => (cell[key] += counts[at]));
    }
  }
  const measure = byId("heat-measure");
  const value = (cell, column) => (cell.groups ? MEASURES[measure.value](cell, drawn[column]) : null);
  // Columns are placed by their order, since several batches can share a step.
  const every = Math.ceil(steps.length / 10);
  const ticks = steps.map((_, column) => column).filter((column) => (column + 1) % every === 0);
  const z = [...grid.values()].map((cells) => cells.map(value));
  const format = measure.value === "mean level" ? ".1~f" : ".1~%";
  const trace = {
    type: "heatmap", y: [...grid.keys()], z,
    text: [...grid.keys()].map(() => steps), hoverongaps: false, colorscale: "Viridis",
    zmin: 0, zmax: ["accuracy", "signal"].includes(measure.value) ? 1 : Math.max(...z.map((row) => Math.max(...row))) || 1,
    hovertemplate: `%{y}<br>up to step %{text}: %{z:${format}}<extra></extra>`,
    colorbar: { tickformat: format, thickness: 12, lenmode: "pixels", len: 160, y: 1, yanchor: "top" },
  };
  plot("heat", [trace], {
    height: Math.min(Math.max(240, 80 + 16 * grid.size), 1800),
    margin: { l: 56, r: 12, t: 12, b: 44 },
    xaxis: { title: { text: "step" }, showgrid: false, zeroline: false, tickvals: ticks, ticktext: ticks.map((at) => steps[at]) },
    yaxis: { type: "category", autorange: "reversed", automargin: true, showgrid: false, tickfont: { size: 11 } },
  });
}

function drawTasks({ first, last, evals }) {
  const key = (row) => JSON.stringify([row.task, row.level]);
  const start = new Map(evals.step.length > 1 ? first.map((row) => [key(row), row]) : []);
  const k = last[0].k ?? 1;
  const change = (row) => {
    const before = start.get(key(row))?.accuracy;
    if (before == null || row.accuracy == null) return "–";
    return `${row.accuracy >= before ? "+" : ""}${(100 * (row.accuracy - before)).toFixed(1)}`;
  };
  table("tasks", {
    task: (row) => (row.level == null ? (row.task ?? "all tasks") : `    level ${row.level}`),
    problems: (row) => whole(row.n),
    "at the start": (row) => accuracy(start.get(key(row))),
    [k > 1 ? `avg@${k}` : "accuracy"]: accuracy,
    change,
    [`pass@${k}`]: (row) => share(k > 1 ? row.pass_at?.[k] : null),
    unreadable: (row) => share(row.unreadable),
    truncated: (row) => share(row.truncated),
    failed: (row) => whole(row.failed || null),
  }, last);
}

function card(sample) {
  const flags = ["truncated", "unreadable"].filter((flag) => sample[flag]);
  const about = [sample.task, `level ${sample.level}`, ...(sample.step == null ? [] : [`step ${sample.step}`]), ...flags];
  const field = (name, text, className) => [element("dt", name), element("dd", element("pre", text ?? "–"), className)];
  const texts = ["question", "reasoning", "completion", "error"].filter((name) => sample[name] != null);
  const fields = [
    ...texts.flatMap((name) => field(name, sample[name], "wide")),
    ...field("extracted", sample.extracted),
    ...field("gold", sample.answer),
  ];
  const head = [element("b", sample.verdict), element("span", ` · ${about.join(" · ")}`, "about")];
  return element("article", [...head, element("dl", fields)], sample.verdict);
}

function drawSamples(limit = PAGE) {
  const run = chosenRun();
  const [task, verdict] = [byId("sample-task"), byId("sample-verdict")];
  const text = byId("sample-text").value.toLowerCase();
  const found = run.samples.filter((sample) =>
    (!task.selectedIndex || sample.task === task.value)
    && (!verdict.selectedIndex || sample.verdict === verdict.value || sample[verdict.value] === true)
    && `${sample.question}\n${sample.completion}`.toLowerCase().includes(text));
  if (!run.evaluation) found.reverse();
  const notes = [`${whole(found.length)} match${run.evaluation ? "" : ", latest first"}.`];
  if (run.samples.length < run.sample_count) {
    notes.push(`This page holds ${whole(run.samples.length)} of the ${whole(run.sample_count)} in samples.jsonl,`);
    notes.push("chosen evenly over tasks and verdicts.");
  }
  byId("sample-count").textContent = notes.join(" ");
  byId("samples").replaceChildren(...found.slice(0, limit).map(card));
  byId("more").hidden = found.length <= limit;
  byId("more").onclick = () => drawSamples(limit + PAGE);
}

function section(id, shown, draw) {
  byId(id).hidden = !shown;
  if (shown) draw();
}

function drawRun() {
  const run = chosenRun();
  section("curriculum", run.heat.rows.length, () => {
    choices("heat-rows", ["all tasks and levels", "all tasks", ...distinct(run.heat.rows.map(([task]) => task))], drawHeat);
    byId("heat-rows").selectedIndex = run.heat.rows.length > MAX_HEAT_ROWS ? 1 : 0;
    drawHeat();
  });
  section("by-task", run.last, () => drawTasks(run));
  section("completions", run.samples.length, () => {
    choices("sample-task", ["all tasks", ...distinct(run.samples.map((sample) => sample.task))], () => drawSamples());
    drawSamples();
  });
  section("settings", run.settings, () => (byId("settings-text").textContent = run.settings));
}

drawOverview();
section("held-out", runs.some((run) => run.last), () => {
  const draw = runs.some((run) => run.evals.step.length > 1) ? drawHeldOut : drawEvaluations;
  choices("held-out-task", ["all tasks", ...distinct(runs.flatMap((run) => run.evals.tasks.map(([task]) => task)))], draw);
  draw();
});
section("training", runs.some((run) => run.totals), drawTraining);
byId("run-choice").hidden = runs.length < 2;
choices("run", runs.map((run) => run.name), drawRun);
choices("heat-measure", Object.keys(MEASURES), drawHeat);
choices("sample-verdict", ["any", "right", "wrong", "truncated", "unreadable", "failed"], () => drawSamples());
byId("sample-text").oninput = () => drawSamples();
drawRun();
