#include "usage/vocabulary.hpp"

#include <array>

namespace rocport::usage {
namespace {

constexpr auto kVocabulary = std::to_array<Synonyms>({
    // Currency codes and compounds that are more often something else.
    {Meaning::kUnknown,
     "all, cost center, cost centre, kostenstelle, prorate, price list, pricelist, rate card, preisliste, "
     "prislista, prisliste, prijslijst"},
    {Meaning::kOne, "one"},
    {Meaning::kPercent, "%, per cent, percent"},
    {Meaning::kPrice,
     "price, prices, pricing, cost, costs, rate, rates, fee, fees, charge, charges, tariff, unit price, unit cost, "
     "unit rate, preis, preise, kosten, satz, kostensatz, verrechnungssatz, tarif, tarife, gebühr, gebuehr, "
     "gebühren, entgelt, einzelpreis, prix, coût, coûts, tarifs, taux, prix unitaire, coût unitaire, precio, "
     "precios, coste, costes, costo, costos, tarifa, tarifas, precio unitario, prezzo, prezzi, costi, tariffa, "
     "tariffe, prezzo unitario, preço, preços, custo, custos, preço unitário, prijs, prijzen, tarief, tarieven, "
     "kostprijs, pris, priser, kostnad, kostnader, taxa, takst, sats, avgift, omkostning, omkostninger, verð, "
     "hinta, hinnat, kustannus, kustannukset, maksu, yksikköhinta, cena, ceny, koszt, koszty, stawka, opłata, "
     "sazba, náklady, poplatek, цена, цены, стоимость, тариф, ставка, ціна, вартість, fiyat, ücret, harga, preț, giá, "
     "τιμή, 价格, 價格, 单价, 單價, 费用, 費用, 费率, 費率, 成本, 价钱, 定价, 価格, 料金, 単価, 値段, 利用料, "
     "使用料, コスト, 가격, 요금, 단가, 비용"},
    {Meaning::kHourlyPrice,
     "hourly, stundenpreis, stundenpreise, stundensatz, stundensätze, stundentarif, stundenkosten, stündlich, "
     "stündlicher, horaire, horaires, horario, horaria, orario, oraria, uurprijs, uurtarief, timpris, timkostnad, "
     "timtaxa, timepris, timesats, timetakst, timekostnad, kr/t, tuntihinta, tuntiveloitus, tuntimaksu, godzinowa, "
     "godzinowy, hodinová, почасовая, почасовой, часовая, saatlik, 时价, 时租"},
    {Meaning::kCurrency,
     "dollar, dollars, us dollar, us dollars, euro, euros, pound, pounds, franc, francs, franken, fr, sfr, yen, "
     "yuan, rmb, won, rupees, rs, reais, dólares, pesos, credit, credits, us$, u$s, a$, au$, c$, ca$, can$, hk$, "
     "mx$, nt$, nz$, r$, s$, cn¥, jp¥, kr, dkr, nkr, skr, kronor, kroner, euroa, zł, zl, złotych, kč, ft, lei, tl, "
     "bgn, hrk, руб, рублей, рублях, р, грн, лв, евро, 元, 人民币, 美元, 欧元, 円, 日本円, ドル, 원, 달러, บาท, тг, "
     "đ, rp, rm, дин, ден, nis"},
    {Meaning::kPer, "/, per, each, pro, je, par, por, pr, za, за, 每, 毎"},
    {Meaning::kGpu,
     "gpu, gpus, card, accelerator, device, graphics card, karte, grafikkarte, carte, tarjeta, scheda, placa, "
     "kaart, kort, kortti, karta, kartę, kartu, гпу, карта, карту, видеокарта, видеокарту, 卡, 单卡, 显卡, 顯卡, "
     "カード, 카드"},
    {Meaning::kHour,
     "hour, hr, h, gpuh, gpuhr, stunde, std, heure, hora, ora, all'ora, uur, timme, tim, tunti, tunnilta, tunnissa, "
     "godzina, godzinę, godziny, godz, hodina, hodinu, hodiny, hod, час, часа, ч, годину, saat, per time, pr time, "
     "/time, / time, i timen, gpu time, 小时, 小時, 时, 時, 時間, 시간"},
    {Meaning::kFiller,
     "a, an, the, of, in, whole, full, physical, single, use, usage, our, ein, eine, einer, der, die, de, d, "
     "du, à, l, la, le, un, une, en, del, el, al, una, di, alla, dell, da, do, em, uma, het, een, van, i, w, v, na, "
     "в, на, один, 一, 的, 单个, あたり, 当たり, 当り, の, 당, for, für, för, pour, amd"},
    {Meaning::kTax,
     "net, gross, netto, brutto, neto, bruto, líquido, lordo, brut, vat, tax, taxes, gst, excl, excluding, "
     "exclusive, ex, exc, incl, including, inclusive, inc, included, excluded, with, without, before, plus, +, "
     "mwst, ust, zzgl, inkl, exkl, ohne, mit, ht, ttc, tva, hors, iva, sin, con, sem, com, senza, esclusa, inclusa, "
     "incluido, btw, moms, ekskl, eks, mva, alv, veroton, sis, bez, dph, ндс, без, с, 含税, 不含税, 未税, 税抜, "
     "税抜き, 税込, 税込み, 税別, 부가세, 별도, 포함"},
    {Meaning::kPlan,
     "list, listen, standard, base, basic, regular, default, current, new, internal, external, academic, "
     "commercial, customer, on demand, ondemand, spot, reserved, rental, rent, compute, chargeback, billing, "
     "from, since, as of, valid, effective, january, february, march, april, may, june, july, august, september, "
     "october, november, december, billable, discounted, retail, sale, selling, student, research, final, "
     "billed, started, amount, value, miete, miet, intern, interner, betrag, angefangene, abrechnungs, location, "
     "montant, alquiler, importe, valor, noleggio, аренды"},
    {Meaning::kBilling,
     "billed monthly, invoiced monthly, billed per second, billed by the second, billed per minute, "
     "billed by the minute"},
    {Meaning::kMinimum,
     "min, minimum, mind, mindestens, minimo, minimaal, minst, at least, мин, минимум, 最低, 最少, 최소"},
    {Meaning::kHours, "hours, hrs, stunden, heures, horas, ore, uren, timmar, timer, tuntia, godzin, hodin, часов"},
    {Meaning::kOtherPeriod,
     "month, months, monthly, mth, pcm, week, weeks, weekly, daily, days, a day, one day, years, a year, one year, "
     "yearly, annual, annually, annum, quarterly, fortnight, fortnightly, minute, minutes, mins, seconds, purchase, "
     "one off, one time, capex, msrp, rrp, monat, monats, monate, monatlich, monatliche, monatlicher, mtl, woche, "
     "wochen, wöchentlich, tages, täglich, jahres, jährlich, jährliche, minuten, sekunde, sekunden, kauf, einkaufs, "
     "anschaffungs, mois, mensuel, mensuels, mensuelle, mensuelles, semaine, hebdomadaire, journalier, journaliers, "
     "annuel, annuels, par an, /an, achat, mensual, mensuales, semana, semanal, semanales, diario, diarios, diaria, "
     "anual, anuales, minuto, minutos, al día, al año, compra, mese, mensile, mensili, settimana, settimanale, "
     "giornaliero, giornalieri, al giorno, annuale, annuali, annuo, acquisto, mensal, mensais, anuais, maand, "
     "maandelijks, maandelijkse, jaarlijks, jaarlijkse, minuut, aanschaf, aankoop, månad, månads, månaden, "
     "månadsvis, måned, måneds, måneden, månedlig, månedlige, vecka, årlig, årspris, årspriser, dygn, døgn, inköps, "
     "kuukausi, kuukaudessa, kuukaudelta, kuukausittain, viikko, viikossa, päivässä, vuorokausi, vuodessa, miesiąc, "
     "miesięcznie, miesięczna, miesięczne, miesięczny, tydzień, dobę, rocznie, roczna, roczne, zakupu, měsíc, "
     "měsíčně, měsíční, týden, denní, ročně, roční, месяц, мес, месячная, месячные, ежемесячно, ежемесячная, "
     "ежемесячные, неделю, сутки, в день, в год, годовая, минуту, покупки, aylık, 每月, 包月, 月租, 月费, 月度, "
     "按月, 每天, 每日, 每年, 包年, 分钟, 分鐘, 采购, 购买, 月額, 月間, 毎月, ヶ月, か月, 年額, 年間, 日額, 購入, "
     "월간, 월별, 매월, 개월, 연간, 구매"},
    {Meaning::kMaybePeriod,
     "mo, wk, day, year, yr, quarter, semester, second, sec, tag, jahr, jour, année, mes, día, año, ano, giorno, "
     "anno, dag, jaar, år, uge, uke, mån, mnd, kk, päivä, vuosi, dzień, rok, den, день, год, 月, 年, 日, 天, 周, "
     "週, 分, 秒, 월, 년, 일, 분"},
    {Meaning::kOtherGoods,
     "node, nodes, server, servers, host, machine, instance, vm, cluster, rack, system, chassis, pod, partition, "
     "slice, share, gcd, core, cores, cpu, vcpu, gb, gib, mb, mib, tb, tib, kw, kwh, mwh, watt, electricity, power, "
     "energy, knoten, strom, nœud, noeud, serveur, nodo, servidor, nó, nod, solmu, palvelin, węzeł, serwer, uzel, "
     "узел, сервер, гб, 节点, 節點, 服务器, 整机, ノード, サーバー, 노드, 서버"},
    {Meaning::kScale,
     "cent, cents, ct, ¢, pence, thousand, thousands, million, millions, k$, k€, k£, $k, €k, kusd, keur, teur, t€, "
     "tsd, tausend, centime, centimes, milliers, céntimos, centavos, milhares, centesimi, migliaia, centen, "
     "duizend, øre, i öre, tkr, tusen, senttiä, sentteinä, snt, grosze, groszach, tys, haléřích, tis, коп, "
     "копейках, тыс, тысячах, 美分, 銭, セント, 천원, 만원, 센트, en miles, 千円, 万円, 千元, 万元, 萬元"},
    {Meaning::kModel,
     "model, models, modell, modèle, modelo, modello, malli, модель, 型号, 型號, モデル, 機種, 型番, 모델"},
    {Meaning::kName, "name, product, produkt, produit, producto"},
    {Meaning::kUnit,
     "unit, units, uom, unit of measure, basis, period, interval, frequency, einheit, zeitraum, unité, période, "
     "unidad, periodo, unità, unidade, eenheid, enhet, enhed, yksikkö, jednostka, okres, jednotka, единица, ед изм, "
     "период, 单位, 單位, 単位, 단위"},
    {Meaning::kCurrencyColumn,
     "currency, währung, devise, moneda, valuta, moeda, valuutta, waluta, měna, валюта, 货币, 币种, 通貨, 통화"},
});

}  // namespace

std::span<const Synonyms> vocabulary() {
  return kVocabulary;
}

}  // namespace rocport::usage
