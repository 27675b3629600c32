#!/usr/bin/env node
// Runs the providerctl binary from the package that npm installed for this platform.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");

const platformPackage = `providerctl-${process.platform}-${process.arch}`;
const args = process.argv.slice(2);

function exitWithError(message, hint) {
  console.error(`error: ${message}\nhint: ${hint}`);
  process.exit(1);
}

function findBinary() {
  try {
    return require.resolve(`${platformPackage}/bin/providerctl`);
  } catch {
    return exitWithError(
      `the package \`${platformPackage}\` is not installed`,
      "reinstall without `--omit=optional`; binaries exist for macOS and for Linux with glibc, on x64 and arm64",
    );
  }
}

const binary = findBinary();
// From Node 22.15 the binary replaces this process, so that no Node process stays beside `mcp run`.
process.execve?.(binary, [binary, ...args], process.env);

const child = spawn(binary, args, { stdio: "inherit" });
for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"]) {
  process.on(signal, () => child.kill(signal));
}
child.on("error", (error) => exitWithError(error.message, "reinstall providerctl"));
child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
