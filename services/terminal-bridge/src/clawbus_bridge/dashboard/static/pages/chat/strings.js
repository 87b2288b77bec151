import { translator } from "../../kit.js";

export const t = translator({
  en: {
    title: "Chat", agent: "Agent", conversation: "Conversation", main: "Main conversation", fresh: "New chat", inspect: "Inspect this session",
    welcome: "Chat with {name}", welcomeHint: "Ask anything, drop in a file, or type / for commands.",
    message: "Message", placeholder: "Message {name}", send: "Send", stop: "Stop", attach: "Attach files", remove: "Remove {name}", commands: "Commands",
    emptyFile: "{name} is empty.", tooLarge: "The files of one message may have {n} MiB together.", tooMany: "A message takes at most {n} files.",
    working: "Working…", earlier: "Earlier messages are on the session's page", latest: "Go to the latest",
    approval: "Your approval is needed", answered: "Approval request", once: "Allow once", task: "Allow for this task", always: "Always allow", deny: "Deny",
    noResult: "No result yet.", ok: "Done", error: "Failed", unknown: "Outcome unknown", skipped: "Skipped", open: "Not finished",
  },
  zh: {
    title: "对话", agent: "智能体", conversation: "对话记录", main: "主对话", fresh: "新对话", inspect: "查看此会话的详情",
    welcome: "和 {name} 对话", welcomeHint: "随便问点什么，拖入文件，或输入 / 查看命令。",
    message: "消息", placeholder: "给 {name} 发消息", send: "发送", stop: "停止", attach: "添加文件", remove: "移除 {name}", commands: "命令",
    emptyFile: "{name} 是空文件。", tooLarge: "一条消息的文件总共不能超过 {n} MiB。", tooMany: "一条消息最多带 {n} 个文件。",
    working: "正在处理…", earlier: "更早的消息请到会话页面查看", latest: "回到最新",
    approval: "需要你的批准", answered: "批准请求", once: "允许一次", task: "本次任务内允许", always: "始终允许", deny: "拒绝",
    noResult: "还没有结果。", ok: "完成", error: "失败", unknown: "结果未知", skipped: "已跳过", open: "未完成",
  },
});
