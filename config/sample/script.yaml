# What is said in the sample workspace. All of it is made up, and no model answers.
departments:
  product: {name: Product}
  engineering: {name: Engineering, parentId: product}
  design: {name: Design, parentId: product}
  finance: {name: Finance}

people:
  lead:  # whom the link signs in
    name: Sample lead
    department: product
    profile:
      summary: Leads the product team, and plans its releases.
      currentProjects: [Billing portal, Mobile app]
      preferences: {answers: short, format: tables}
      frequentIntents: [release notes]
      metadata: {office: Lisbon}
    chats:
      - - ask: I work from the Lisbon office. Draft release notes for the Mobile app.
          answer: |-
            ## Mobile app 2.4

            - **Offline drafts.** What you write without a signal is sent once you have one.
            - **Faster search**, also within threads.
            - Notifications no longer come twice.
      - - ask: I lead the product team and plan its releases. What is left before the Billing portal ships?
          answer: |-
            Three things stand between you and the release:

            | Item | Owner | State |
            |---|---|---|
            | Invoice export | Engineering | In review |
            | Empty states | Design | Done |
            | Tax rules | Finance | **Blocked** |

            The tax rules are the risk: start with `tax-rates.csv`.
        - ask: Why are the tax rules blocked?
          thread: true
          answer: Finance is waiting for next year's rates. The old ones can ship behind a flag.
        - ask: I like short answers, and tables. Make a task for the tax rules.
          answer: Here is a task for it. Nothing is created until you apply it.
          task:
            title: Confirm the tax rules for the Billing portal
            description: Get next year's rates from Finance, and test the invoices against them.
            priority: high
            labels: [billing, release]
            subtasks: [Ask Finance for the rates, Test three invoices]
  engineer:
    name: Sample engineer
    department: engineering
    profile:
      summary: A backend engineer, who writes Python and SQL.
      currentProjects: [Invoice export]
      preferences: {examples: with code}
    chats:
      - - ask: I am a backend engineer on the Invoice export. Sum invoices by month, in SQL.
          answer: |-
            ```sql
            SELECT date_trunc('month', issued_at) AS month, sum(total)
            FROM invoices GROUP BY 1 ORDER BY 1;
            ```
  designer:
    name: Sample designer
    department: design
    profile:
      summary: Дизайнер интерфейсов, работает над мобильным приложением.
      currentProjects: [Онбординг]
      preferences: {язык: русский}
    chats:
      - - ask: Я дизайнер интерфейсов, делаю онбординг. Что написать на пустом экране?
          answer: Скажите, что здесь появится, и предложите **один** первый шаг.
  accountant:
    name: Sample accountant
    department: finance
    profile:
      summary: An accountant, who closes the books each month.
      currentProjects: [Annual audit]
    chats:
      - - ask: I am an accountant, preparing the Annual audit. What comes first?
          answer: Reconcile the bank statements, then the open invoices.

small_talk:
  - {ask: "Suggest a title for a weekly update.", answer: "*This week in five lines.*"}
  - {ask: "How long should a stand-up take?", answer: "Fifteen minutes, or less."}
  - {ask: "Give me a polite way to decline a meeting.", answer: "“Thank you. Could I read the notes instead?”"}
  - {ask: "What makes a good bug report?", answer: "What you did, what you expected, and what happened."}
  - {ask: "What belongs in an agenda?", answer: "The decisions to be made, each with a time and an owner."}

meetings:
  Release planning (sample):
    lines:
      - {by: lead, says: Let us settle the date for the Billing portal.}
      - {by: engineer, says: The invoice export is in review. It needs two more days.}
      - {by: designer, says: "The empty states are done, in both themes."}
      - {by: accountant, says: Next year's tax rates will not come before Thursday.}
      - {by: engineer, says: "We could ship with the old rates, behind a flag."}
      - {by: lead, says: "Agreed. We release on Friday, and I will write the notes."}
    summary: |-
      # Release planning

      ## Overview
      The Billing portal is nearly ready. Only next year's tax rates are missing.

      ## Decisions
      - The release is on Friday.
      - It ships with the old rates, behind a flag.

      ## Actions
      - **Sample engineer:** finish the invoice export.
      - **Sample accountant:** get the new rates.
      - **Sample lead:** write the release notes.
  Design review (sample):
    lines:
      - {by: designer, says: The new onboarding has three screens in place of five.}
      - {by: lead, says: Good. Try it with a few customers before we build it.}
    summary: |-
      # Design review

      ## Overview
      The onboarding is down to three screens.

      ## Decisions
      - It is tested before it is built.

      ## Actions
      - **Sample designer:** try it with customers.
