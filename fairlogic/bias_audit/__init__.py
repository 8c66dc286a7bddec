"""From an employer's spreadsheet to the policy of a bias audit under NYC Local Law 144."""
