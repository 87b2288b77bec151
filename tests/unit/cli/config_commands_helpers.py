"""What the unit and integration tests of test_config_commands.py share."""

CONFIG = """\
// 我的配置
{
  gateway: { port: 18000 }, // not the usual one
  budget: { dailyUsd: null },
  agents: { $include: "team/agents.json5" },
  models: { providers: { lab: { baseUrl: "http://me:pw@lab.test/v1", apiKey: "short", headers: { X: "y" } } } },
  mcp: { servers: { s: { command: "run", args: ["--token", "abc", "${SERVICE_KEY}"] } } },
}
"""
AGENTS = '{\n  defaults: { model: "lab/big" },\n  list: [{ id: "main" }, /* new */ { id: "coder" }],\n}\n'


def fill(home):
    (home.root / "team").mkdir()
    (home.root / "team/agents.json5").write_text(AGENTS)
    home.config_file.write_text(CONFIG)
    home.env_file.write_text("SERVICE_KEY=a-long-service-key\nCLAWBUS_GATEWAY_TOKEN=a-long-gateway-token\n")
    return home
