// The nodes, and what each serves. Those in trouble come first.

import { url } from "./api.js";
import { h } from "./dom.js";
import { ago, badge, byName, dateAndClock, loaded, plural, section, table } from "./parts.js";
import { watch } from "./poll.js";
import { isBehind, problem } from "./problems.js";

/** With more apps than this, a node lists only those that are astray. */
const MOST_APPS_LISTED = 8;
const SILENCE_MS = 4000;

/** One stored config has another hash on each node that fills it in with other secrets. */
const configOf = (node) => node.stored_config?.live ?? node.config;

/** Why a node cannot get the store's config. One that does not load is among its `config_problems`. */
const fetchProblems = (node) => (node.stored_config?.problems ?? []).filter(({ kind }) => kind !== "does_not_load");

function configProblems(node) {
  const { name, config_problems: diagnostics } = node;
  const unfetched = fetchProblems(node).map((it) => ({ message: `The store's config is not in use: ${it.message}` }));
  const refused = diagnostics.length ? [{ message: "The config is refused", diagnostics }] : [];
  return [...unfetched, ...refused].map((it) => problem({ ...it, nodes: [name] }));
}

export function render({ status }) {
  // A node that has died keeps its lease for some seconds. Only asking it shows that it is gone.
  const probe = watch("traces?limit=0", { merge: keepSilent });
  return loaded([probe], ({ silent }) => {
    const nodes = assess(status, silent);
    const problems = status.nodes.flatMap(configProblems);
    return [
      h("div.bar.summary", h("h1", "Fleet"), summary(status, nodes, silent)),
      status.store_warning && h("p.notice.warn", status.store_warning),
      Object.entries(status.breakers).map(forcedBreakers),
      problems.length > 0 && section("problems", problems),
      section("nodes", nodeTable(status, nodes)),
    ];
  });
}

/** A node whose lease has ended is no longer asked. It stays silent until `status` has had time to show it as lost. */
function keepSilent(old, fresh) {
  const recent = (old?.silences ?? []).filter(({ at }) => Date.now() - at < SILENCE_MS);
  const silences = [...recent, ...fresh.silent.map((name) => ({ name, at: Date.now() }))];
  return { ...fresh, silences, silent: silences.map(({ name }) => name) };
}

/** Every node, with what is wrong with it. */
function assess({ apps, nodes, lost, config }, silent) {
  const [most, second] = [...Map.groupBy(nodes, configOf).values()].sort((a, b) => b.length - a.length);
  const usualConfig = config.live?.release ?? (most.length > (second?.length ?? 0) && configOf(most[0]));
  const assessed = nodes.map((node) => ({
    ...node,
    isSilent: silent.includes(node.name),
    astray: apps.filter((app) => isBehind(node, app)),
    hasOtherConfig: configOf(node) !== usualConfig,
  }));
  const trouble = (node) => 4 * node.isSilent + 2 * (node.astray.length > 0) + node.hasOtherConfig;
  assessed.sort((a, b) => trouble(b) - trouble(a) || byName(a, b));
  return [...lost.map((node) => ({ ...node, isLost: true })), ...assessed];
}

function summary({ fleet, store_problem, store_warning }, nodes, silent) {
  const some = (words, test) => {
    const number = nodes.filter(test).length;
    return number > 0 && badge(`${number} of ${plural(nodes.length, "node")} ${words}`, "bad");
  };
  const isPartial = store_problem || silent.some((name) => !nodes.some((node) => node.name === name));
  const troubles = [
    store_warning && badge("etcd is filling up", "warn"),
    isPartial && badge("partial list", "bad"),
    some("lost", (node) => node.isLost),
    some("not answering", (node) => node.isSilent),
    some("behind", (node) => node.astray?.length),
    some("refusing a config", (node) => node.config_problems?.length),
    some("without the store's config", (node) => fetchProblems(node).length),
    nodes.some((node) => node.hasOtherConfig) && badge("configs differ", "warn"),
  ].filter(Boolean);
  return [
    troubles.length ? troubles : badge(`${plural(nodes.length, "node")}, up to date`, "good"),
    !fleet &&
      h("span.muted", "This node runs alone. Nodes started with ", h("code", "--fleet"), " appear here together."),
  ];
}

function forcedBreakers([service, { state, by, until, message }]) {
  const end = until ? `, until ${dateAndClock(until)}` : "";
  return h(
    "p.notice.warn",
    `The breakers of ${service} are forced ${state} by ${by}${end}${message ? `: ${message}` : "."}`,
  );
}

function nodeTable({ node: here, apps }, nodes) {
  const served = (node) => (app) =>
    h(
      `a.badge.${node.astray.includes(app) ? "bad" : "plain"}`,
      { key: app.name, href: url`#/apps/${app.name}` },
      `${app.name} ${node.apps[app.name]?.live ?? "none"}`,
      node.apps[app.name]?.canary && ` + ${node.apps[app.name].canary}`,
    );
  const serves = (node) =>
    apps.length <= MOST_APPS_LISTED
      ? apps.map(served(node))
      : [badge(`${plural(apps.length - node.astray.length, "app")} up to date`), node.astray.map(served(node))];
  const ifPresent = (show) => (node) => !node.isLost && show(node);
  return table(nodes, (node) => ({ key: `${node.name} ${node.id}`, "data-node": node.name }), {
    Node: (node) => [
      h("b", node.name),
      node.name === here && !node.isLost && badge("this one"),
      node.isLost && badge("lost", "bad"),
      node.isSilent && badge("not answering", "bad"),
    ],
    Serves: (node) =>
      node.isLost ? h("span.muted", "last seen ", ago(node.last_seen)) : h("div.served", serves(node)),
    Config: ifPresent((node) => [h("code", configOf(node)), node.hasOtherConfig && badge("differs", "warn")]),
    Version: (node) => node.weft_version,
    Started: ifPresent((node) => ago(node.started)),
    Admin: (node) => h("code", node.admin),
  });
}
